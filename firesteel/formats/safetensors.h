#pragma once

// The safetensors container: the length of a JSON header, that header, and the tensors' bytes.

#include <ATen/core/Tensor.h>

#include <functional>
#include <vector>

#include "firesteel/core/value.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {

/// The size of one read or write: small enough to be checksummed while it is in the cache.
constexpr uint64_t kChunkBytes = uint64_t{1} << 19;

struct TensorEntry {
  std::string name;
  at::ScalarType type;
  std::vector<int64_t> shape;  ///< As LibTorch counts: two 4-bit numbers are one element.
  uint64_t offset = 0;         ///< From the end of the header.
  uint64_t bytes = 0;
  std::string checksum;  ///< If it is not empty, reading checks it.
};

struct SafetensorsHeader {
  Dict metadata;                     ///< Of strings.
  std::vector<TensorEntry> tensors;  ///< In the order of their bytes.
  uint64_t data_offset = 0;
};

/// The format's name for a type, or an empty string if it has none.
std::string_view dtype_name(at::ScalarType type);
/// The entry's shape as the format counts it.
std::vector<int64_t> stored_shape(const TensorEntry& entry);

/// Checks that the tensors fill the rest of the file exactly.
SafetensorsHeader read_safetensors_header(const InputFile& file);
/// With `map`, the large tensors are views of the file.
Dict read_tensors(const InputFile& file, const SafetensorsHeader& header, bool map = false);
/// Reads all tensors for their checksums, and keeps none.
void verify_tensors(const InputFile& file, const SafetensorsHeader& header);

/// Writes the file durably, with one tensor at a time on the host. `metadata` is asked twice, first
/// with checksums of zeros, and its two answers must have the same length.
void write_safetensors(const std::filesystem::path& path, const Dict& tensors,
                       const std::function<Dict(const std::vector<TensorEntry>&)>& metadata);

}  // namespace firesteel::detail
