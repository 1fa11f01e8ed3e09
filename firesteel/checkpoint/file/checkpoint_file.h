#pragma once

#include <c10/core/ScalarType.h>

#include <filesystem>
#include <string>
#include <vector>

#include "firesteel/core/value.h"
#include "firesteel/io/file_error.h"

namespace firesteel {

/// The newest version of the format. Every earlier one is read.
inline constexpr int64_t kCheckpointFormat = 3;

/// Writes `state` as one safetensors file, durably, and returns when it is on the disk. `info`
/// holds no tensors, and can be read without the state.
FIRESTEEL_API void save_checkpoint(const std::filesystem::path& path, const Dict& state,
                                   const Dict& info = {});

struct ReadOptions {
  /// Makes large tensors views of the file, which need no memory of their own. While they live, the
  /// file may be removed or replaced by a rename, but not written over.
  bool map = false;
};

/// The whole state, with its tensors on the CPU, those in `frozen/` too. Throws a FileError if a
/// checksum is wrong or a file is missing.
FIRESTEEL_API Dict load_checkpoint(const std::filesystem::path& path,
                                   const ReadOptions& options = {});

/// Checks every byte as `load_checkpoint` does, without the memory for the tensors.
FIRESTEEL_API void verify_checkpoint(const std::filesystem::path& path);

struct CheckpointSummary {
  struct Tensor {
    std::string name;
    c10::ScalarType type;
    std::vector<int64_t> shape;
    int64_t bytes = 0;
    /// The file in `frozen/` that holds it, from the checkpoint's folder. Empty for any other.
    std::string file{};
  };

  int64_t format = 0;
  int64_t bytes = 0;
  Dict info;
  std::string state_json;  ///< The state as it is stored, with references in place of tensors.
  std::vector<Tensor> tensors;
};

/// Reads and checks the header alone.
FIRESTEEL_API CheckpointSummary inspect_checkpoint(const std::filesystem::path& path);

}  // namespace firesteel
