#pragma once

// The kernels for images. As kernels.h, this holds plain data and no inline code.

#include <cstdint>

namespace firesteel::detail::cpu {

/// A window that slides over images.
struct Window {
  struct Axis {
    int64_t in;
    int64_t out;
    int64_t size;
    int64_t stride;
    int64_t padding;
    int64_t dilation = 1;
  };
  int64_t images;
  int64_t channels;
  Axis y;
  Axis x;
};

/// Of channels-last images.
struct MaxPool {
  Window window;
  const float* in;  ///< For the backward pass, the gradient of the result.
  float* out;
  int64_t* indices;
  const float* gate;  ///< For the backward pass: where this is at most 0, `in` counts as 0.
};

/// Either the pixels or the channels have a stride of 1. Each row of pixels follows the last.
struct Images {
  float* data;
  int64_t image_stride;
  int64_t pixel_stride;
  int64_t channel_stride;
};

/// A convolution's weight. A tap is a place in the window, counted row by row.
struct Filters {
  float* data;
  int64_t group_stride;
  int64_t filter_stride;
  int64_t channel_stride;
  int64_t tap_stride;
  bool is_flipped = false;  ///< Whether the last tap comes first.
};

/// `out` is `in` convolved with `weight`. Each kernel writes one of the three, and reads the
/// others. No tensor spans more than 2^31 elements.
struct Convolution {
  Window window;
  int64_t filters;
  int64_t groups;
  Images in;
  Images out;
  Filters weight;
  float* bias = nullptr;
  bool relu = false;
};

/// Each pixel of `out` is a weighted sum of pixels of `in`, whose weights are products of a factor
/// for the row and one for the column. Upsampling, average pooling and their gradients are such.
struct Resampling {
  struct Term {
    int32_t source;
    float factor;
  };
  struct Axis {
    int64_t in;
    int64_t out;
    const int32_t* starts;  ///< Output i has the terms from `starts[i]` up to `starts[i + 1]`.
    const Term* terms;
  };
  int64_t images;
  int64_t channels;
  Axis y;
  Axis x;
  Images in;
  Images out;
};

struct ImageKernels {
  void (*max_pool)(const MaxPool&);
  void (*max_pool_backward)(const MaxPool&);
  // For images of one channel.
  void (*max_pool_planes)(const MaxPool&);
  void (*max_pool_planes_backward)(const MaxPool&);
  /// Writes `out`, with the bias and the ReLU.
  void (*convolve)(const Convolution&);
  /// Writes `in`, with the bias and the ReLU. With neither, it is the gradient of the input.
  void (*convolve_transposed)(const Convolution&);
  /// Writes the gradients of the weight and the bias, given that of `out`. Either may be null.
  void (*find_weight_gradient)(const Convolution&);
  void (*resample)(const Resampling&);
};

}  // namespace firesteel::detail::cpu
