#pragma once

#include "firesteel/backends/cpu/image/image_kernels.h"
#include "firesteel/backends/cpu/replay/lowering.h"

namespace firesteel::detail::cpu {

/// Empty unless the kernels can address it where it lies. Three axes count as images one pixel
/// wide. With `is_swapped`, the first axis has the channels and the second the images.
std::optional<Images> images_of(const at::Tensor& tensor, bool is_swapped = false);

/// Whether it holds plain floats, and few enough for the kernels' offsets.
bool suits_image_kernels(const at::Tensor& tensor);

/// Adds kernels to a replay, or runs them at once. So a rule and a tuned operator share their code.
class ImageLauncher {
 public:
  ImageLauncher() = default;
  explicit ImageLauncher(Lowering& lowering) : lowering_(&lowering) {}

  /// `tensor`, or a copy if `images_of` does not take it.
  at::Tensor addressable(const at::Tensor& tensor) const;

  /// `bind(task)` names the tensor for each of the task's pointers, with `read` and `write`.
  template <class Task, class Bind>
  void launch(void (*kernel)(const Task&), Task task, const Bind& bind) const {
    bind(lowering_ != nullptr ? lowering_->launch(kernel, task) : task);
    if (lowering_ == nullptr) kernel(task);
  }
  void read(float*& pointer, const at::Tensor& tensor) const;
  void write(float*& pointer, const at::Tensor& tensor) const;

  /// As `Lowering::absorb_relu`. Outside a replay it returns false.
  bool absorb_relu(at::Tensor& result) const;

 private:
  Lowering* lowering_ = nullptr;
};

void add_convolution_rules(Rules& rules);
void add_pooling_rules(Rules& rules);
void add_resampling_rules(Rules& rules);

}  // namespace firesteel::detail::cpu
