#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "firesteel/checkpoint/file/checkpoint_file.h"

namespace firesteel {

/// Reads named tensors onto the CPU, and runs no code from a file. `path` is a safetensors file, a
/// file of `torch.save`, `torch::save` or TorchScript, the index of a sharded model, a Hugging Face
/// model's folder, or a Firesteel checkpoint, whose "model" it returns. A training checkpoint keeps
/// its nesting, without the Python objects that hold no tensor. Throws a FileError.
FIRESTEEL_API Dict load_weights(const std::filesystem::path& path);

/// Lists the tensors of anything that `load_weights` reads, from its headers alone. A nested one is
/// named by its keys, joined by `/`. The `format` is 0 unless it is a Firesteel checkpoint.
FIRESTEEL_API CheckpointSummary inspect_weights(const std::filesystem::path& path);

/// Writes `tensors`, which may be on any device, as a plain safetensors file, durably. The same
/// tensors give the same bytes. Tied ones are stored under their first name, as Python's loaders
/// expect, and `load_weights` gives back every name.
FIRESTEEL_API void save_safetensors(const std::filesystem::path& path, const Dict& tensors,
                                    const std::map<std::string, std::string>& metadata = {});

}  // namespace firesteel
