#pragma once

#include <ATen/core/Tensor.h>

#include <filesystem>

#include "firesteel/core/value.h"
#include "firesteel/io/file_error.h"

namespace firesteel {

/// Reads an array of numbers or bools that NumPy saved, in either byte order and either memory
/// order, as a contiguous CPU tensor of the same type. Throws a FileError.
FIRESTEEL_API at::Tensor read_npy(const std::filesystem::path& path);

/// Reads the arrays of `numpy.savez` or `savez_compressed` by name, each as `read_npy` does: those
/// in `names`, or else all.
FIRESTEEL_API Dict read_npz(const std::filesystem::path& path,
                            const std::vector<std::string>& names = {});

}  // namespace firesteel
