#pragma once

// Kernels that pick from contiguous rows by index. They throw for an index that is out of range.

#include <cstdint>

namespace firesteel::detail::cpu {

/// The negative log-likelihood of one class in each row.
struct Likelihood {
  int64_t rows;
  int64_t classes;
  int64_t ignored;
  bool mean;
  const int64_t* targets;
  const float* in;  ///< For the backward pass, the gradient of the loss.
  float* out;
  float* count;  ///< Of the targets that are not ignored.
};

void likelihood(const Likelihood& task);
void likelihood_backward(const Likelihood& task);

struct Embedding {
  int64_t count;
  int64_t entries;
  int64_t width;
  int64_t padding;  ///< The entry that gets no gradient.
  const int64_t* indices;
  const float* in;  ///< The table, or for the backward pass the gradient of the result.
  float* out;
};

void embed(const Embedding& task);
void embed_backward(const Embedding& task);

}  // namespace firesteel::detail::cpu
