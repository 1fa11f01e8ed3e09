#pragma once

// The members of Kernels for one instruction set, and what they share.

#include "firesteel/backends/cpu/kernels.h"
#include "firesteel/backends/cpu/simd/shares.h"

namespace FIRESTEEL_SIMD {

void multiply(const Product& product);
void multiply_stacks(const Products& products);
void map(const Elementwise& task);
void copy(const Copy& task);
void run_loop(const FusedLoop& loop);
void layer_norm(const Normalization& task);
void layer_norm_backward(const Normalization& task);
void adam(const AdamUpdate& update);
extern const ImageKernels kImageKernels;
extern const SequenceKernels kSequenceKernels;

/// The columns of a product that stay in registers. AVX2 has half as many registers as the others.
inline constexpr int64_t kPanelWidth = (kLanes == 8 ? 2 : 4) * kLanes;

// These run on the calling thread alone.

/// Of at most kPanelWidth columns. The rows of b are contiguous, and readable in whole vectors.
void multiply_panel(const Product& panel);
void multiply_here(const Product& product);
/// Whether the product is narrow, and both operands are contiguous along its depth.
bool suits_dots(const Product& product);
void multiply_by_dots(const Product& product);
void copy_matrix(Matrix from, int64_t rows, int64_t columns, float* to, int64_t to_stride);

/// The cycles of so many multiply-adds, two vectors of which start in each.
inline int64_t cycles_of_products(int64_t count) { return count / (2 * kLanes); }

/// Does nothing if `to` is null.
inline void copy_if_wanted(const float* from, int64_t size, float* to) {
  if (to != nullptr) copy_matrix({from, size, 1}, 1, size, to, size);
}

}  // namespace FIRESTEEL_SIMD
