#pragma once

#include <torch/library.h>

#include <string>
#include <vector>

namespace firesteel::detail::xla {

/// Registers the operators that make, copy, view and read tensors, and returns their names.
std::vector<std::string> register_base_operators(torch::Library& library);

}  // namespace firesteel::detail::xla
