#pragma once

#include <torch/csrc/jit/api/module.h>
#include <torch/nn/module.h>

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "firesteel/checkpoint/modules/module_state.h"
#include "firesteel/core/api.h"

namespace firesteel::detail {

/// What the compiled steps know of a model. For a plain callable, both are empty.
struct FIRESTEEL_API ModelView {
  std::shared_ptr<torch::nn::Module> module;
  std::optional<torch::jit::Module> script;

  torch::OrderedDict<std::string, at::Tensor> named_parameters() const;
  std::vector<at::Tensor> buffers() const;
  /// The parameters, and then the buffers.
  std::vector<at::Tensor> tensors() const;
  bool is_callable() const { return !module && !script; }

  /// The device that batches go to: `wanted`, if the model has a tensor there, or else that of the
  /// first parameter, buffer or tensor of `others`. Empty if there is nothing to go by.
  std::optional<c10::Device> find_device(std::string_view where, std::optional<c10::Device> wanted,
                                         at::TensorList others = {}) const;
};

/// `model`, and then the `modules` that it calls.
std::vector<ModelView> views_of(ModelView model, const std::vector<ModuleRef>& modules);

/// A frozen module has no mode, and is not in training.
bool is_in_training(const torch::jit::Module& script);

/// Puts a model in evaluation mode, and afterwards gives each submodule its own mode back.
class EvaluationMode {
 public:
  explicit EvaluationMode(const ModelView& model);
  ~EvaluationMode();
  EvaluationMode(const EvaluationMode&) = delete;
  EvaluationMode& operator=(const EvaluationMode&) = delete;

 private:
  // Parents come before their children, since `train` sets a whole subtree.
  std::vector<std::pair<std::shared_ptr<torch::nn::Module>, bool>> modules_;
  std::vector<std::pair<torch::jit::Module, bool>> scripts_;
};

}  // namespace firesteel::detail
