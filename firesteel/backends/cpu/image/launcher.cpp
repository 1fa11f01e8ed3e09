#include "firesteel/backends/cpu/image/launcher.h"

namespace firesteel::detail::cpu {

std::optional<Images> images_of(const at::Tensor& tensor, bool is_swapped) {
  const at::IntArrayRef sizes = tensor.sizes();
  const at::IntArrayRef strides = tensor.strides();
  const bool is_wide = sizes.size() == 4 && sizes[3] > 1;
  const int64_t pixel = is_wide ? strides[3] : sizes[2] > 1 ? strides[2] : 1;
  const size_t channels = is_swapped ? 0 : 1;
  const int64_t channel = sizes[channels] > 1 ? strides[channels] : 1;
  if ((is_wide && sizes[2] > 1 && strides[2] != sizes[3] * pixel) || (pixel != 1 && channel != 1)) {
    return std::nullopt;
  }
  return Images{nullptr, strides[1 - channels], pixel, channel};
}

bool suits_image_kernels(const at::Tensor& tensor) {
  return is_plain_float(tensor) && tensor.numel() <= INT32_MAX &&
         tensor.storage().nbytes() / sizeof(float) <= INT32_MAX;
}

at::Tensor ImageLauncher::addressable(const at::Tensor& tensor) const {
  if (images_of(tensor)) return tensor;
  const at::MemoryFormat format = tensor.suggest_memory_format();
  return lowering_ != nullptr ? lowering_->laid_out(tensor, format) : tensor.contiguous(format);
}

void ImageLauncher::read(float*& pointer, const at::Tensor& tensor) const {
  if (lowering_ != nullptr) return lowering_->read(pointer, tensor);
  if (tensor.defined()) pointer = const_cast<float*>(tensor.const_data_ptr<float>());
}

void ImageLauncher::write(float*& pointer, const at::Tensor& tensor) const {
  if (lowering_ != nullptr) return lowering_->write(pointer, tensor);
  if (tensor.defined()) pointer = tensor.mutable_data_ptr<float>();
}

bool ImageLauncher::absorb_relu(at::Tensor& result) const {
  return lowering_ != nullptr && lowering_->absorb_relu(result);
}

void add_image_rules(Rules& rules) {
  add_convolution_rules(rules);
  add_pooling_rules(rules);
  add_resampling_rules(rules);
}

}  // namespace firesteel::detail::cpu
