// adapt_exported FOLDER: trains the model.pt2 in each folder within FOLDER on its
// inputs.safetensors, and writes its output, its weights and its adapter there, or error.txt. The
// files `name`, `under`, `thaw`, `device` and `average` in such a folder are settings.

#include <torch/torch.h>

#include <fstream>
#include <iostream>

#include "firesteel/checkpoint/modules/weights.h"
#include "firesteel/devices/device.h"
#include "firesteel/exported/exported_module.h"
#include "firesteel/exported/peft/adapter.h"
#include "firesteel/handlers/checkpoint/checkpoint.h"
#include "firesteel/handlers/ema.h"

namespace {

namespace fs = firesteel;
using Path = std::filesystem::path;

std::optional<std::string> setting(const Path& file) {
  std::ifstream stream(file);
  if (!stream) return std::nullopt;
  return std::string(std::istreambuf_iterator<char>(stream), {});
}

void adapt(const Path& folder) {
  fs::ExportedModule model = fs::load_exported(folder / "model.pt2");
  if (std::filesystem::exists(folder / "start"))
    fs::load_state_dict(model, fs::load_weights(folder / "start"));
  const c10::Device device = fs::device(setting(folder / "device").value_or("cpu"));
  model->to(device);
  fs::Dict inputs;
  for (const auto& [name, input] : fs::load_weights(folder / "inputs.safetensors"))
    inputs[name] = input.as<at::Tensor>().to(device);
  const auto output = [&] { return model->forward(inputs).begin()->second.as<at::Tensor>(); };

  const auto thawed = setting(folder / "thaw");
  if (thawed) model->named_parameters()[*thawed].set_requires_grad(true);
  const fs::EMAHandler average(model, {.momentum = 0.5});
  torch::optim::Adam optimizer(model->parameters(), 0.05);
  for (int step = 0; step < (std::filesystem::exists(folder / "start") ? 0 : 3); ++step) {
    optimizer.zero_grad();
    (output() + 1).sin().mean().backward();
    optimizer.step();
    average();
  }
  if (thawed) model->named_parameters()[*thawed].set_requires_grad(false);
  if (setting(folder / "average")) model = average.ema_model();

  model->eval();
  fs::save_safetensors(folder / "output.safetensors", {{"output", output().detach()}});
  fs::save_safetensors(folder / "model.safetensors", fs::state_dict(model));
  const fs::ModelCheckpoint best({{"model", model}}, folder / "best");
  best.save(1);
  best.wait();
  std::ofstream names(folder / "names.txt");
  for (const std::string& name : fs::adapter_names(model)) names << name << '\n';
  fs::save_adapter(
      folder / "adapter", model,
      {.name = setting(folder / "name").value_or(""), .under = setting(folder / "under")});
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: adapt_exported FOLDER\n";
    return 2;
  }
  for (const auto& entry : std::filesystem::directory_iterator(argv[1])) {
    try {
      adapt(entry.path());
    } catch (const std::exception& error) {
      std::ofstream(entry.path() / "error.txt") << error.what();
    }
  }
}
