#pragma once

// Zip files, as torch.save and numpy.savez write them. LibTorch's own reader allocates whatever
// size a member claims.

#include <map>

#include "firesteel/io/input_file.h"

struct z_stream_s;

namespace firesteel::detail {

struct ZipMember {
  std::string name;
  uint64_t header_offset = 0;
  uint64_t size = 0;
  uint64_t stored_size = 0;
  uint32_t crc = 0;
  bool deflated = false;
};

using ZipDirectory = std::map<std::string, ZipMember>;

/// Whether a file that starts with these bytes is a zip file.
bool is_zip(std::string_view start);

/// The members by name. Refuses members that claim more bytes than the file can stand for.
ZipDirectory read_zip_directory(const InputFile& file);

/// Reads one member from its start on. The read that reaches its end checks its checksum.
class ZipReader {
 public:
  ZipReader(const InputFile& file, const ZipMember& member);

  void read_into(char* target, uint64_t count);

 private:
  void inflate_into(char* target, uint64_t count);

  const InputFile& file_;
  const ZipMember& member_;
  uint64_t offset_ = 0;  // In the file.
  uint64_t end_ = 0;
  uint64_t done_ = 0;
  uint32_t crc_ = 0;
  std::shared_ptr<z_stream_s> stream_;
  std::string input_;
};

}  // namespace firesteel::detail
