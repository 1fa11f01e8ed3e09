#pragma once

// From LibTorch's convolutions over one or two axes to the kernels.

#include "firesteel/backends/cpu/image/launcher.h"

namespace firesteel::detail::cpu {

struct ConvolutionCall {
  const at::Tensor& input;
  const at::Tensor& weight;
  at::IntArrayRef stride;
  at::IntArrayRef padding;
  at::IntArrayRef dilation;
  bool is_transposed;
  at::IntArrayRef output_padding;
  int64_t groups;
};

// These give a task with only its sizes. It is empty if LibTorch would refuse the call, or has the
// faster kernel for it.
std::optional<Convolution> forward_task(const ConvolutionCall& call, const at::Tensor& bias);
std::optional<Convolution> backward_task(const ConvolutionCall& call, const at::Tensor& gradient);

c10::DimVector result_sizes(const ConvolutionCall& call, const Convolution& task);

void launch_forward(const ImageLauncher& launcher, const ConvolutionCall& call, Convolution task,
                    const at::Tensor& bias, at::Tensor result);
/// `results` are the gradients of the input, the weight and the bias. Any may be undefined.
void launch_backward(const ImageLauncher& launcher, const ConvolutionCall& call,
                     const Convolution& task, const at::Tensor& given_gradient,
                     at::TensorList results);

}  // namespace firesteel::detail::cpu
