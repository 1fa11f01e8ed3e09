#pragma once

// The kernels for sequences. As kernels.h, this holds plain data and no inline code.

#include <cstdint>

namespace firesteel::detail::cpu {

/// Of contiguous rows.
struct Softmax {
  int64_t rows;
  int64_t columns;
  bool logarithm;
  const float* in;        ///< For the backward pass, the forward pass's result.
  const float* gradient;  ///< Null for the forward pass.
  float* out;
};

struct Attention {
  /// A tensor of batch, head, position and a contiguous last axis.
  struct Heads {
    float* data;
    int64_t batch_stride;
    int64_t head_stride;
    int64_t stride;
  };
  int64_t batch;
  int64_t heads;
  int64_t queries;
  int64_t keys;
  int64_t width;
  float scale;
  bool causal;
  Heads query, key, value, out, log_sum;
  Heads out_gradient, query_gradient, key_gradient, value_gradient;
};

struct SequenceKernels {
  void (*softmax)(const Softmax&);
  void (*attend)(const Attention&);
  void (*attend_backward)(const Attention&);
};

}  // namespace firesteel::detail::cpu
