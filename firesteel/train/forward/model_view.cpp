#include "firesteel/train/forward/model_view.h"

#include <algorithm>

#include "firesteel/core/error.h"
#include "firesteel/devices/device.h"

namespace firesteel::detail {

torch::OrderedDict<std::string, at::Tensor> ModelView::named_parameters() const {
  if (module) return module->named_parameters();
  torch::OrderedDict<std::string, at::Tensor> named;
  if (script) {
    for (const auto& [name, value] : script->named_parameters()) named.insert(name, value);
  }
  return named;
}

std::vector<at::Tensor> ModelView::buffers() const {
  if (module) return module->buffers();
  std::vector<at::Tensor> found;
  if (script) {
    for (const at::Tensor& buffer : script->buffers()) found.push_back(buffer);
  }
  return found;
}

std::vector<at::Tensor> ModelView::tensors() const {
  std::vector<at::Tensor> found = named_parameters().values();
  for (at::Tensor& buffer : buffers()) found.push_back(std::move(buffer));
  return found;
}

std::optional<c10::Device> ModelView::find_device(std::string_view where,
                                                  std::optional<c10::Device> wanted,
                                                  at::TensorList others) const {
  std::vector<at::Tensor> tensors = this->tensors();
  tensors.insert(tensors.end(), others.begin(), others.end());
  std::erase_if(tensors, [](const at::Tensor& tensor) { return !tensor.defined(); });
  if (wanted) require_device(*wanted);
  if (tensors.empty()) return wanted;
  if (!wanted) return tensors[0].device();

  const auto there = std::ranges::find_if(tensors, [&](const at::Tensor& tensor) {
    return tensor.device() == *wanted ||
           (tensor.device().type() == wanted->type() && (!wanted->has_index() || wanted->is_cpu()));
  });
  if (there == tensors.end()) {
    fail(where, "expected the model on ", *wanted, ", the device in the options, but it is on ",
         tensors[0].device(),
         "; batches are moved and the model is not, so call model->to(device)");
  }
  return there->device();
}

std::vector<ModelView> views_of(ModelView model, const std::vector<ModuleRef>& modules) {
  std::vector<ModelView> views{std::move(model)};
  for (const ModuleRef& module : modules) {
    views.push_back(
        module.script() != nullptr
            ? ModelView{.script = *module.script()}
            : ModelView{.module = {std::make_shared<ModuleRef>(module), module.module()}});
  }
  return views;
}

bool is_in_training(const torch::jit::Module& script) {
  return script.hasattr("training") && script.is_training();
}

EvaluationMode::EvaluationMode(const ModelView& model) {
  if (model.module) {
    modules_.emplace_back(model.module, model.module->is_training());
    for (const auto& child : model.module->modules(/*include_self=*/false)) {
      modules_.emplace_back(child, child->is_training());
    }
    model.module->eval();
  } else if (model.script) {
    for (const torch::jit::Module& child : model.script->modules()) {
      // A frozen module has no mode.
      if (child.hasattr("training")) scripts_.emplace_back(child, child.is_training());
    }
    for (auto& [script, training] : scripts_) script.setattr("training", false);
  }
}

EvaluationMode::~EvaluationMode() {
  for (const auto& [module, training] : modules_) {
    if (module->is_training() != training) module->train(training);
  }
  for (auto& [script, training] : scripts_) script.setattr("training", training);
}

}  // namespace firesteel::detail
