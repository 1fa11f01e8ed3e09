#pragma once

#include "firesteel/core/value.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {

/// With `shapes`, only headers are read, and the tensors are meta tensors.
enum class Contents : uint8_t { values, shapes };

/// Whether a file that starts with these bytes is one of Python's torch.save.
bool is_torch_file(std::string_view start);

/// Reads the zip form, which LibTorch and TorchScript write too, or the row of pickles that PyTorch
/// wrote before 1.6.
Dict read_torch_file(const InputFile& file, Contents contents);

}  // namespace firesteel::detail
