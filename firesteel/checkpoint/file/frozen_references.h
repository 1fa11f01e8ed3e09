#pragma once

// How a checkpoint names the tensors that it leaves to a file in `frozen/` beside it.
// docs/checkpoint-format.md describes it.

#include <ATen/core/Tensor.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "firesteel/core/value.h"

namespace firesteel::detail {

constexpr const char* kFrozenFolder = "frozen";

struct FrozenReference {
  std::string file;  ///< As in "frozen/0123456789abcdef.safetensors".
  std::string key;   ///< The tensor's name in that file, which `content_key` gives.
  at::ScalarType type;
  std::vector<int64_t> shape;
};

/// By each tensor's name in the checkpoint.
using FrozenReferences = std::map<std::string, FrozenReference>;

/// What a state's stand-ins refer to, by their TensorImpl. A stand-in is a meta tensor.
using StandIns = std::map<const void*, FrozenReference>;

/// Equal for tensors of the same type, shape and bytes.
std::string content_key(const std::string& checksum, at::ScalarType type, at::IntArrayRef shape);
/// The same, by reading a dense tensor on any device.
std::string content_key(const at::Tensor& tensor);

/// Whether `file` has the form of `FrozenReference::file`. A checkpoint may name no other.
bool is_frozen_file(std::string_view file);

std::string write_references(const FrozenReferences& references);
FrozenReferences parse_references(std::string_view json);

}  // namespace firesteel::detail
