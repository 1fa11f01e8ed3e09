#include "firesteel/train/capture/step_inputs.h"

#include <ATen/ATen.h>
#include <ATen/autocast_mode.h>
#include <c10/core/InferenceMode.h>

namespace firesteel::detail::capture {

namespace {

// A function that is called with no gradients may turn them on, and derive by its input.
at::Tensor copy_of_input(const at::Tensor& input) {
  at::Tensor copy = input.clone();
  if (input.requires_grad()) copy.requires_grad_();
  return copy;
}

}  // namespace

const char* obstacle_in(const Parts& batch, c10::Device device) {
  if (batch.is_opaque) return "its batch is more than tensors, numbers, strings and containers";
  for (const at::Tensor& tensor : batch.tensors) {
    if (!tensor.defined()) continue;
    if (tensor.device() != device) return "a tensor of its batch is not on the model's device";
    if (tensor.requires_grad() && at::GradMode::is_enabled())
      return "a tensor of its batch requires a gradient";
    if (tensor.layout() != at::kStrided || tensor.is_nested() || tensor.is_quantized()) {
      return "a tensor of its batch is sparse, nested or quantized";
    }
  }
  return nullptr;
}

void add_input(const at::Tensor& tensor, std::vector<at::Tensor>& inputs,
               std::vector<int64_t>& key) {
  key.push_back(tensor.defined() ? tensor.dim() : -1);
  if (!tensor.defined()) return;
  const bool is_dense =
      tensor.is_non_overlapping_and_dense() && !tensor.is_conj() && !tensor.is_neg();
  const at::Tensor& input = inputs.emplace_back(is_dense ? tensor : copy_of_input(tensor));
  key.push_back(static_cast<int64_t>(input.scalar_type()));
  key.insert(key.end(), input.sizes().begin(), input.sizes().end());
  key.insert(key.end(), input.strides().begin(), input.strides().end());
}

void describe_surroundings(c10::Device device, std::vector<int64_t>& key) {
  const c10::DeviceType type = device.type();
  key.push_back(at::globalContext().deterministicAlgorithms());
  key.push_back(at::autocast::is_autocast_enabled(type)
                    ? static_cast<int64_t>(at::autocast::get_autocast_dtype(type))
                    : -1);
}

InputCopies::InputCopies(at::TensorList inputs) {
  const c10::InferenceMode with_versions(false);
  const at::NoGradGuard no_grad;
  for (const at::Tensor& input : inputs)
    versions_.push_back(copies_.emplace_back(copy_of_input(input))._version());
}

void InputCopies::pass_writes_on(at::TensorList inputs, graph::Trace& traced) const {
  const bool has_written = traced.obstacle == graph::kChangesBatch;
  for (size_t i = 0; i < copies_.size(); ++i) {
    if (copies_[i]._version() == versions_[i] && !has_written) continue;
    inputs[i].copy_(copies_[i]);
    traced.obstacle = graph::kChangesBatch;
  }
}

}  // namespace firesteel::detail::capture
