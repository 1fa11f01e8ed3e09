// read_files READER FOLDER [ARGUMENT...]: reads each entry NAME of FOLDER/in, and writes what it
// got to FOLDER/out/NAME, as safetensors, or why it was refused to FOLDER/out/NAME.error. The
// Python tests compare the results with those of other libraries.

#include <fstream>
#include <iostream>

#include "firesteel/checkpoint/modules/module_state.h"
#include "firesteel/checkpoint/modules/weights.h"
#include "firesteel/formats/npy.h"

namespace {

namespace fs = firesteel;
using Path = std::filesystem::path;

struct Result {
  fs::Dict tensors;
  std::map<std::string, std::string> others;

  // In forms that safetensors can hold.
  void add(const std::string& name, const fs::Value& value) {
    const std::string prefix = name.empty() ? "" : name + '/';
    if (value.kind() == fs::Value::Kind::dict) {
      for (const auto& [key, item] : value.as<fs::Dict>()) add(prefix + key, item);
    } else if (value.kind() == fs::Value::Kind::list) {
      int index = 0;
      for (const auto& item : value.as<fs::Value::List>())
        add(prefix + std::to_string(index++), item);
    } else if (value.kind() != fs::Value::Kind::tensor) {
      others[name] = fs::detail::concat(value);
    } else if (const auto& tensor = value.as<at::Tensor>(); tensor.is_meta()) {
      others[name] = fs::detail::concat("meta ", tensor.sizes());
    } else if (tensor.scalar_type() == at::kComplexDouble) {
      tensors[name] = at::view_as_real(tensor);
    } else if (tensor.layout() != at::kStrided || tensor.is_quantized()) {
      tensors[name] = tensor.is_quantized() ? tensor.dequantize() : tensor.to_dense();
    } else {  // A copy, so that Python sees each name of tied weights.
      tensors[name] = tensor.scalar_type() == at::kFloat ? tensor.clone() : tensor;
    }
  }
};

// A module with these names, shapes, types and ties.
std::shared_ptr<torch::nn::Module> module_like(const fs::Dict& state) {
  auto root = std::make_shared<torch::nn::Module>();
  for (const auto& [name, value] : state) {
    auto owner = root;
    size_t start = 0;
    for (size_t dot = 0; (dot = name.find('.', start)) != std::string::npos; start = dot + 1) {
      const std::string key = name.substr(start, dot - start);
      if (!owner->named_children().contains(key)) {
        owner->register_module(key, std::make_shared<torch::nn::Module>());
      }
      owner = owner->named_children()[key];
    }
    owner->register_buffer(name.substr(start), value.as<at::Tensor>().zero_());
  }
  return root;
}

Result read_with(const std::string& reader, const Path& path,
                 const std::vector<std::string>& arguments) {
  Result result;
  if (reader == "npy") result.add("array", fs::read_npy(path));
  if (reader == "npz") result.add("", fs::read_npz(path, arguments));
  if (reader == "weights") result.add("", fs::load_weights(path));
  if (reader == "into") {  // The arguments are the module's state_dict, and `under`.
    const auto module = module_like(fs::load_weights(arguments.at(0)));
    const fs::LoadOptions options{.under = arguments.at(1)};
    result.others["under"] = fs::load_state_dict(module, fs::load_weights(path), options).under;
    result.tensors = fs::state_dict(module);
  }
  return result;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::cerr << "usage: read_files weights|into|npy|npz FOLDER [ARGUMENT...]\n";
    return 2;
  }
  const Path folder = argv[2];
  std::filesystem::remove_all(folder / "out");
  std::filesystem::create_directory(folder / "out");
  for (const auto& entry : std::filesystem::directory_iterator(folder / "in")) {
    const Path out = folder / "out" / entry.path().filename();
    try {
      const Result result = read_with(argv[1], entry.path(), {argv + 3, argv + argc});
      fs::save_safetensors(out, result.tensors, result.others);
    } catch (const fs::FileError& error) {
      std::ofstream(out.string() + ".error") << error.what();
    } catch (const fs::Error& error) {
      if (!std::string_view(error.what()).starts_with("load_state_dict")) throw;
      std::ofstream(out.string() + ".error") << error.what();
    }
  }
}
