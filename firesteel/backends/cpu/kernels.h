#pragma once

// Firesteel's own float32 kernels. simd/ is compiled once for each instruction set and includes
// this file, so it holds plain data and no inline code. Strides count elements.

#include <cstdint>

#include "firesteel/backends/cpu/loop_task.h"

namespace firesteel::detail::cpu {

struct Matrix {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

/// `out = a b + bias + addend`, and then the activation. `addend` may be `out`.
struct Product {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  Matrix a;
  Matrix b;
  float* out;
  int64_t out_stride;
  const float* bias = nullptr;
  const float* addend = nullptr;  ///< Laid out as `out` is, and so is `gate`.
  const float* gate = nullptr;    ///< Where this is at most 0, the result is 0.
  bool relu = false;
};

/// The products of two stacks of matrices. Their results follow one another.
struct Products {
  Product first;
  int64_t count;
  int64_t a_stride;
  int64_t b_stride;
};

/// Copies a stack of matrices. The target's rows are contiguous, and so are the source's rows or
/// columns.
struct Copy {
  static constexpr int kStackRank = 3;
  struct Axis {
    int64_t size = 1;
    int64_t from_stride = 0;
    int64_t to_stride = 0;
  };
  Axis stack[kStackRank];
  Axis rows;
  Axis columns;
  const float* from;
  float* to;
};

/// Layer norm of contiguous rows. The weight, the bias and each of the gradients that come out may
/// be null.
struct Normalization {
  int64_t rows;
  int64_t columns;
  const float* in;
  const float* weight;
  float* mean;
  float* inverse_deviation;

  const float* bias;
  float* out;
  double epsilon;

  const float* out_gradient;
  float* in_gradient;
  float* weight_gradient;
  float* bias_gradient;
};

struct AdamParameter {
  int64_t size;
  float* values;
  const float* gradient;
  float* mean;
  float* square;
  float step_size;           ///< The rate over the first moment's bias correction.
  float inverse_correction;  ///< One over the root of the second moment's.
};

struct AdamUpdate {
  const AdamParameter* parameters;
  int64_t count;
  double beta1;
  double beta2;
  float epsilon;
  float shrink;   ///< AdamW's decay: a factor on the values.
  float penalty;  ///< Adam's: this much of the values is added to the gradient.
};

struct ImageKernels;
struct SequenceKernels;

struct Kernels {
  void (*multiply)(const Product&);
  void (*multiply_stacks)(const Products&);
  void (*map)(const Elementwise&);
  void (*copy)(const Copy&);
  void (*run_loop)(const FusedLoop&);
  void (*layer_norm)(const Normalization&);
  void (*layer_norm_backward)(const Normalization&);
  void (*adam)(const AdamUpdate&);
  const ImageKernels* image;
  const SequenceKernels* sequence;
};

/// On x86-64, those for AVX2 or AVX-512 if LibTorch has chosen it. On aarch64, those for NEON.
/// Otherwise null.
const Kernels* kernels();

}  // namespace firesteel::detail::cpu
