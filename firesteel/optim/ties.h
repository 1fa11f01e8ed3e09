#pragma once

// LibTorch's `parameters()` lists a tied weight once for each of its names. It is one tensor, with
// one gradient, and takes one step.

#include <torch/optim/optimizer.h>

#include <vector>

namespace firesteel::detail {

/// `tensors` in their order, without repeats.
std::vector<at::Tensor> each_once(std::vector<at::Tensor> tensors);

/// Takes the repeats out of each group. Throws if two groups hold the same tensor.
void drop_repeats(torch::optim::Optimizer& optimizer);

}  // namespace firesteel::detail
