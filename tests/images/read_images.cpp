// Runs the readers of images for the Python tests. Each line of its input is a request in JSON. The
// answer is a line of JSON, and after it the bytes of the tensor that the line describes.

#include <iostream>
#include <nlohmann/json.hpp>

#include "firesteel/data/data_loader.h"
#include "firesteel/data/image_folder.h"
#include "firesteel/data/transforms.h"
#include "tests/support/memory_cap.h"

namespace {

namespace fs = firesteel;
using Json = nlohmann::json;

fs::ImageOptions options_of(const Json& request) {
  fs::ImageOptions options;
  options.mode = request.value("mode", options.mode);
  options.max_pixels = request.value("max_pixels", options.max_pixels);
  options.upright = request.value("upright", options.upright);
  options.classes = request.value("classes", options.classes);
  if (request.contains("frame")) options.frame = request["frame"].get<int64_t>();
  return options;
}

at::Tensor transformed(at::Tensor image, const Json& request) {
  if (request.contains("resize")) {
    image = fs::transforms::resize(image, {request["resize"][0], request["resize"][1]});
  }
  return request.contains("to_float") ? fs::transforms::to_float(image) : image;
}

at::Tensor serve(const Json& request, Json& answer) {
  std::filesystem::current_path(request.value("cwd", "/"));
  std::optional<fs::testing::MemoryCap> cap;
  if (request.contains("memory")) cap.emplace(request["memory"].get<size_t>());
  const std::string path = request["path"];
  if (!request.contains("folder")) {
    return transformed(fs::read_image(path, options_of(request)), request);
  }
  const fs::ImageFolder folder = fs::read_image_folder(path, options_of(request));
  answer["classes"] = folder.classes;
  for (const auto& file : folder.paths) answer["names"].push_back(file.filename().string());
  const auto samples = folder.dataset.map([&](torch::data::Example<> sample) {
    sample.data = transformed(sample.data, request);
    return sample;
  });
  const auto batch = *fs::DataLoader(samples, {.batch_size = 100, .workers = 1}).begin();
  for (const at::Tensor& label : batch.target.unbind()) {
    answer["labels"].push_back(label.item<int64_t>());
  }
  return batch.data;
}

}  // namespace

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    Json answer;
    at::Tensor tensor = at::empty({0});
    try {
      tensor = serve(Json::parse(line), answer).contiguous();
    } catch (const fs::FileError& error) {
      answer["error"] = error.what();
    } catch (const fs::Error& error) {
      answer["other_error"] = error.what();
    }
    answer["shape"] = tensor.sizes().vec();
    answer["type"] = c10::toString(tensor.scalar_type());
    std::cout << answer.dump(-1, ' ', true, Json::error_handler_t::replace) << '\n';
    std::cout.write(static_cast<const char*>(tensor.data_ptr()),
                    static_cast<std::streamsize>(tensor.nbytes()));
    std::cout.flush();
  }
}
