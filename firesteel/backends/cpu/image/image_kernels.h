#pragma once

// The kernels for images. As kernels.h, this holds plain data and no inline code.

#include <cstdint>

namespace firesteel::detail::cpu {

/// A window that slides over channels-last images.
struct Window {
  struct Axis {
    int64_t in;
    int64_t out;
    int64_t size;
    int64_t stride;
    int64_t padding;
  };
  int64_t images;
  int64_t channels;
  Axis y;
  Axis x;
};

struct MaxPool {
  Window window;
  const float* in;  ///< For the backward pass, the gradient of the result.
  float* out;
  int64_t* indices;
  const float* gate;  ///< For the backward pass: where this is at most 0, `in` counts as 0.
};

/// The weight is channels-last too, and the filters a multiple of 16. The bias and each of the
/// gradients that come out may be null. The input's needs strides of 1, and less padding than size.
struct Convolution {
  Window window;
  int64_t filters;
  const float* in;
  const float* weight;

  const float* bias;
  float* out;
  bool relu;

  const float* out_gradient;
  float* in_gradient;
  float* weight_gradient;
  float* bias_gradient;
};

struct ImageKernels {
  void (*max_pool)(const MaxPool&);
  void (*max_pool_planes)(const MaxPool&);  ///< For images of one channel.
  void (*max_pool_backward)(const MaxPool&);
  void (*convolve)(const Convolution&);
  void (*convolve_backward)(const Convolution&);
};

}  // namespace firesteel::detail::cpu
