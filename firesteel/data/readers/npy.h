#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>

#include "firesteel/core/file_error.h"

namespace firesteel {

/// Reads an array of numbers or bools that NumPy saved, in either byte order and either memory
/// order, as a contiguous CPU tensor of the same type. Throws a FileError.
FIRESTEEL_API at::Tensor read_npy(const std::filesystem::path& path);

}  // namespace firesteel
