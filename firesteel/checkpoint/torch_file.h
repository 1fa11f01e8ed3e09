#pragma once

#include "firesteel/core/input_file.h"
#include "firesteel/core/value.h"

namespace firesteel::detail {

/// Whether a file that starts with these bytes is one of Python's torch.save.
bool is_torch_file(std::string_view start);

/// Reads the zip form of PyTorch 1.6 and later, or the older row of pickles.
Dict read_torch_file(const InputFile& file);

}  // namespace firesteel::detail
