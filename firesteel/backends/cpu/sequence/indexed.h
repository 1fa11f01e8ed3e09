#pragma once

// Kernels that pick by index. They throw for an index that is out of range.

#include <cstdint>

#include "firesteel/backends/cpu/sequence/sequence_kernels.h"

namespace firesteel::detail::cpu {

/// The negative log-likelihood of targets, whose classes are the middle axis of contiguous floats.
struct Likelihood {
  int64_t rows;
  int64_t classes;
  int64_t depth;
  int64_t ignored;
  int64_t reduction;
  const int64_t* targets;
  const float* weights;     ///< Of the classes, or null.
  const float* in;          ///< For the backward pass, the gradient of the loss.
  const float* logarithms;  ///< As in `PickedClasses`.
  float* out;
  float* total_weight;
};

void likelihood(const Likelihood& task);
void likelihood_backward(const Likelihood& task);

struct NamedPicking : Picking {
  const char* name;  ///< Of the operator, for an error.
  bool adds;
};

void check_and_pick(const NamedPicking& task);

}  // namespace firesteel::detail::cpu
