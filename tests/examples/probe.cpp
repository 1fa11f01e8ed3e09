// Shows the Python tests what the examples' models and the hub client give.
//   example_probe file MODEL FILE [REVISION]
//   example_probe gpt2 MODEL DEVICE TEXT_FILE OUT
//   example_probe resnet MODEL DEVICE IMAGES_FILE OUT

#include <fstream>
#include <iostream>

#include "examples/fine_tune_gpt2/gpt2.h"
#include "examples/transfer_learning/resnet.h"

namespace fs = firesteel;

namespace {

template <class Model>
fs::Dict evaluate(Model model, const torch::Tensor& input, torch::Device device) {
  fs::freeze(model);
  model->to(device);
  return {{"input", input}, {"logits", model(input.to(device))}};
}

void probe(const std::vector<std::string>& words) {
  const std::string& name = words.at(1);
  if (words[0] == "file") {
    std::cout
        << fs::pretrained_file(name, words.at(2), {words.size() > 3 ? words[3] : "main"}).string();
  } else if (words[0] == "gpt2") {
    const std::string text = c10::str(std::ifstream(words.at(3)).rdbuf());
    const auto tokens = torch::tensor(fs::load_tokenizer(name).encode(text));
    fs::save_safetensors(
        words.at(4), evaluate(pretrained_gpt2(name), tokens.unsqueeze(0), fs::device(words[2])));
  } else {
    const ResNet18 model(1000);
    fs::load_state_dict(model, fs::load_weights(fs::pretrained_file(name)));
    const auto images = fs::read_npy(words.at(3));
    fs::save_safetensors(words.at(4), evaluate(model, images, fs::device(words[2])));
  }
}

}  // namespace

int main(int argc, char** argv) {
  try {
    probe({argv + 1, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
