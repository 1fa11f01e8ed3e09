#pragma once

#include <torch/library.h>

#include <string>
#include <vector>

#include "firesteel/backends/xla/aten/lowering.h"
#include "firesteel/core/api.h"

namespace firesteel::detail::xla {

/// Registers the base operators, and each lowering with the forms derived from it.
void register_kernels(torch::Library& library, const Lowerings& lowerings);

/// The operators that have an XLA kernel, and the core ones that ATen writes in terms of those.
std::vector<std::string> lowered_operators();

/// The lowerings that fit no operator of this LibTorch, and so fall back, each with the reason.
FIRESTEEL_API const std::vector<std::string>& unregistered_lowerings();

}  // namespace firesteel::detail::xla
