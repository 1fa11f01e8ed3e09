#pragma once

// What the writer of a folder needs beside checkpoint_file.h, for checkpoints that leave their
// frozen tensors to other files. checkpoint_file.cpp has the code.

#include "firesteel/checkpoint/file/frozen_references.h"

namespace firesteel::detail {

/// As `save_checkpoint`, with a reference in place of each stand-in.
void save_split_checkpoint(const std::filesystem::path& path, const Dict& state, const Dict& info,
                           const StandIns& stand_ins);

/// The names in a file of frozen tensors, each with its bytes, from its header. Throws a FileError
/// if one is not the `content_key` of its tensor.
std::map<std::string, uint64_t> keys_in_frozen_file(const std::filesystem::path& path);

}  // namespace firesteel::detail
