#pragma once

// The directory of a zip file whose members are not compressed, which is what torch.save writes.
// LibTorch's own reader allocates whatever size a member claims.

#include <map>

#include "firesteel/core/input_file.h"

namespace firesteel::detail {

struct ZipMember {
  uint64_t header_offset = 0;
  uint64_t size = 0;
  uint32_t crc = 0;
  bool compressed = false;
};

/// The members by name. Together, those that are not compressed are no larger than the file.
std::map<std::string, ZipMember> read_zip_directory(const InputFile& file);

/// Reads `member.size` bytes into `target`, and checks them.
void read_zip_member(const InputFile& file, const std::string& name, const ZipMember& member,
                     char* target);

}  // namespace firesteel::detail
