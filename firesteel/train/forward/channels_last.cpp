#include "firesteel/train/forward/channels_last.h"

#include <c10/core/InferenceMode.h>

#include "firesteel/devices/backend.h"

namespace firesteel::detail {
namespace {

bool needs_channels_last(const at::Tensor& tensor) {
  return tensor.defined() && tensor.layout() == at::kStrided && !tensor.is_nested() &&
         tensor.dim() == 4 && !backend_of(tensor.device()).is_lazy() &&
         tensor.strides() != at::IntArrayRef(c10::get_channels_last_strides_2d(tensor.sizes()));
}

}  // namespace

void store_channels_last(at::TensorList parameters) {
  for (const at::Tensor& parameter : parameters) {
    if (!needs_channels_last(parameter)) continue;
    const c10::InferenceMode as_it_was_made(parameter.is_inference());
    parameter.set_data(parameter.detach().clone(at::MemoryFormat::ChannelsLast));
  }
}

void copy_channels_last(std::span<at::Tensor> inputs) {
  for (at::Tensor& input : inputs) {
    if (needs_channels_last(input)) input = input.clone(at::MemoryFormat::ChannelsLast);
  }
}

}  // namespace firesteel::detail
