#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "firesteel/core/file_error.h"
#include "firesteel/core/value.h"

namespace firesteel {

/// Reads named tensors onto the CPU, and runs no code from a file. `path` is a safetensors file, a
/// file of Python's `torch.save`, the index of a sharded model, a Hugging Face model's folder, or a
/// Firesteel checkpoint, whose "model" it returns. Throws a FileError.
FIRESTEEL_API Dict load_weights(const std::filesystem::path& path);

/// Writes `tensors`, which may be on any device, as a plain safetensors file, durably. The same
/// tensors give the same bytes.
FIRESTEEL_API void save_safetensors(const std::filesystem::path& path, const Dict& tensors,
                                    const std::map<std::string, std::string>& metadata = {});

}  // namespace firesteel
