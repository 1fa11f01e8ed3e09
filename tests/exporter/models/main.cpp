// export_specimens DEVICE FOLDER: for each name of a model on its input, writes model.onnx,
// model.pt2 and what the model computes into FOLDER, and answers with a line of JSON that has the
// errors. With no arguments, it lists the names. "random.SEED" is a name too.

#include <firesteel/firesteel.h>

#include <iostream>
#include <nlohmann/json.hpp>

#include "tests/exporter/models/layers.h"
#include "tests/exporter/models/random_models.h"
#include "tests/exporter/models/sequences_and_losses.h"
#include "tests/exporter/models/whole_models.h"

namespace specimens {
namespace {

namespace fs = firesteel;
using Path = std::filesystem::path;

// Of the batch, and of what L and W are above their least.
using Sizes = std::array<int64_t, 3>;
constexpr Sizes kExample{3, 6, 4};
constexpr std::array<Sizes, 3> kOthers{{{1, 0, 0}, {2, 9, 1}, {7, 3, 36}}};
constexpr std::array<Sizes, 2> kTraining{{{4, 10, 7}, {5, 7, 12}}};
constexpr std::array<const char*, 3> kAxes{"batch", "length", "width"};

class Trial {
 public:
  Trial(Specimen specimen, torch::Device device) : model_(std::move(specimen)), device_(device) {
    // So that no norm has its first weights or statistics.
    const torch::NoGradGuard no_grad;
    for (const Tensor& weight : model_.module->parameters()) {
      if (weight.dim() == 1) weight.add_(0.1 * torch::randn_like(weight));
    }
    model_.module->to(device);
    for (const Sizes& sizes : kTraining) model_.forward(inputs(sizes));
  }

  void export_to(const Path& path) const {
    fs::ExportOptions options{.module = model_.module};
    for (const Input& input : model_.inputs) {
      options.input_names.push_back(c10::str("x", options.input_names.size()));
      const bool is_default = input.shape[0] == B && std::ranges::min(input.shape) == B;
      if (is_default && options.axes.empty()) continue;
      std::vector<std::string>& axes = options.axes[options.input_names.back()];
      for (const int64_t size : input.shape) {
        axes.emplace_back(size < 0 ? kAxes[-size - 1] : "");
        if (size < B) options.limits[axes.back()] = {.min = model_.least, .max = model_.most};
      }
    }
    fs::export_model(path, model_.forward, inputs(kExample), options);
  }

  void record_evaluation() {
    model_.module->eval();
    for (size_t call = 0; call < kOthers.size(); ++call) {
      const Tensors x = inputs(kOthers[call]);
      x[0].set_requires_grad(x[0].is_floating_point());
      keep_all(c10::str("call", call, "/input/"), x);
      model_.module->zero_grad();
      const Tensors y = model_.forward(x);
      keep_all(c10::str("call", call, "/output/"), y);
      learn_from(y);
      keep(c10::str("call", call, "/gradient/x0"), x[0].grad());
      for (const auto& weight : model_.module->named_parameters()) {
        keep(c10::str("call", call, "/gradient/", weight.key()), weight->grad());
      }
    }
    model_.module->train();
  }

  // Of the module itself, and of the one in its file.
  void record_training(const Path& file) {
    fs::ExportedModule loaded = fs::load_exported(file);
    loaded->to(device_);
    train("module/", *model_.module, model_.forward);
    train("loaded/", *loaded, [&](const Tensors& x) {
      fs::Dict named;
      for (const auto& input : loaded->inputs()) named[input.name] = x[named.size()];
      Tensors outputs;
      for (const auto& output : loaded->forward(named))
        outputs.push_back(output.second.as<Tensor>());
      return outputs;
    });
  }

  fs::Dict record;

 private:
  Tensors inputs(const Sizes& sizes) const {
    Tensors all;
    for (const Input& input : model_.inputs) {
      Shape shape = input.shape;
      for (int64_t& size : shape) {
        if (size < 0) size = sizes[-size - 1] + (size == B ? 0 : model_.least);
      }
      all.push_back(input.make(shape).to(device_));
    }
    return all;
  }

  // test_cpp_models.py has the same loss.
  static void learn_from(const Tensors& outputs) {
    Tensor loss;
    for (const Tensor& output : outputs) {
      if (!output.requires_grad()) continue;
      const Tensor part =
          (output.flatten() * torch::arange(output.numel(), output.options()).cos()).sum() /
          std::sqrt(output.numel());
      loss = loss.defined() ? loss + part : part;
    }
    if (loss.defined()) loss.backward();
  }

  void train(const std::string& prefix, nn::Module& module,
             const std::function<Tensors(const Tensors&)>& forward) {
    module.train();
    fs::manual_seed(1);
    torch::optim::SGD optimizer(module.parameters(), 1e-2);
    for (const Sizes& sizes : kTraining) {
      optimizer.zero_grad();
      const Tensors y = forward(inputs(sizes));
      keep_all(c10::str(prefix, "batch of ", sizes[0], '/'), y);
      learn_from(y);
      optimizer.step();
    }
    for (const auto& [name, value] : fs::state_dict(module))
      keep(prefix + name, value.as<Tensor>());
  }

  void keep(const std::string& name, const Tensor& tensor) {
    if (tensor.defined()) record[name] = tensor.detach().cpu().clone();
  }

  void keep_all(const std::string& prefix, const Tensors& tensors) {
    for (size_t i = 0; i < tensors.size(); ++i) keep(c10::str(prefix, i), tensors[i]);
  }

  Specimen model_;
  torch::Device device_;
};

// Returns the errors, by the step that failed.
nlohmann::json try_out(Specimen specimen, torch::Device device, const Path& folder) {
  Trial trial(std::move(specimen), device);
  nlohmann::json errors = nlohmann::json::object();
  const auto attempt = [&](const char* step, const std::function<void()>& work) {
    try {
      work();
    } catch (const c10::Error& error) {
      errors[step] = error.what_without_backtrace();
    } catch (const fs::Error& error) {
      errors[step] = error.what();
    }
  };
  attempt("onnx", [&] { trial.export_to(folder / "model.onnx"); });
  attempt("pt2", [&] { trial.export_to(folder / "model.pt2"); });
  attempt("evaluation", [&] { trial.record_evaluation(); });
  if (!errors.contains("pt2"))
    attempt("training", [&] { trial.record_training(folder / "model.pt2"); });
  fs::save_safetensors(folder / "record.safetensors", trial.record);
  return errors;
}

void serve(int argc, char** argv) {
  Catalog catalog;
  for (const auto add :
       {add_whole_models, add_layers, add_recurrent_layers, add_attention, add_losses}) {
    add(catalog);
  }
  if (argc != 3) {
    for (const auto& entry : catalog) std::cout << entry.first << '\n';
    return;
  }
  const torch::Device device = fs::device(argv[1]);
  for (std::string name; std::getline(std::cin, name);) {
    fs::manual_seed(0);
    const Specimen specimen = name.starts_with("random.")
                                  ? RandomModel(std::stoull(name.substr(name.find('.') + 1))).draw()
                                  : catalog.at(name)();
    std::cout << try_out(specimen, device, argv[2]).dump() << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace specimens

int main(int argc, char** argv) try {
  specimens::serve(argc, argv);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
