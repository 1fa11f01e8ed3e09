#include "firesteel/checkpoint/zip.h"

#include <zlib.h>

// The offsets are those of PKWARE's APPNOTE.TXT, section 4.3.

namespace firesteel::detail {
namespace {

constexpr uint32_t kInZip64Field = 0xffffffff;

std::string read_central_directory(const InputFile& file) {
  constexpr uint64_t kEndBytes = 22;
  constexpr uint64_t kLocatorBytes = 20;
  constexpr uint64_t kEnd64Bytes = 56;
  const uint64_t tail_size = std::min(file.size(), kLocatorBytes + kEndBytes + 0xffff);
  const std::string tail = file.read(file.size() - tail_size, tail_size);
  const size_t end = tail.rfind("PK\x05\x06");
  if (end == std::string::npos || tail.size() - end < kEndBytes) {
    refuse("it is cut short: the directory at the end of the zip file is missing");
  }
  uint64_t size = number_at<uint32_t>(tail, end + 12);
  uint64_t offset = number_at<uint32_t>(tail, end + 16);
  if (end >= kLocatorBytes && tail.compare(end - kLocatorBytes, 4, "PK\x06\x07") == 0) {
    const auto end64 = file.read(number_at<uint64_t>(tail, end - kLocatorBytes + 8), kEnd64Bytes);
    size = number_at<uint64_t>(end64, 40);
    offset = number_at<uint64_t>(end64, 48);
  }
  if (size > kMaxHeaderBytes) {
    refuse("its zip directory claims ", size, " bytes; the limit is ", kMaxHeaderBytes);
  }
  return file.read(offset, size);
}

// Values too large for 32 bits follow one another in the extra field with the id 1.
void apply_zip64_field(std::string_view extra, std::initializer_list<uint64_t*> values) {
  for (size_t at = 0; at + 4 <= extra.size(); at += 4 + number_at<uint16_t>(extra, at + 2)) {
    if (number_at<uint16_t>(extra, at) != 1) continue;
    size_t next = at + 4;
    for (uint64_t* value : values) {
      if (*value == kInZip64Field)
        *value = number_at<uint64_t>(extra, std::exchange(next, next + 8));
    }
    return;
  }
}

}  // namespace

std::map<std::string, ZipMember> read_zip_directory(const InputFile& file) {
  constexpr size_t kEntryBytes = 46;
  const std::string directory = read_central_directory(file);
  std::map<std::string, ZipMember> members;
  uint64_t unclaimed = file.size();
  for (std::string_view rest = directory; !rest.empty();) {
    const size_t name_size = number_at<uint16_t>(rest, 28);
    const size_t extra_size = number_at<uint16_t>(rest, 30);
    const size_t entry_size = kEntryBytes + name_size + extra_size + number_at<uint16_t>(rest, 32);
    if (!rest.starts_with("PK\x01\x02") || entry_size > rest.size()) {
      refuse("its zip directory is corrupt");
    }
    ZipMember member{.header_offset = number_at<uint32_t>(rest, 42),
                     .size = number_at<uint32_t>(rest, 24),
                     .crc = number_at<uint32_t>(rest, 16),
                     .compressed = number_at<uint16_t>(rest, 10) != 0};
    uint64_t stored_size = number_at<uint32_t>(rest, 20);
    apply_zip64_field(rest.substr(kEntryBytes + name_size, extra_size),
                      {&member.size, &stored_size, &member.header_offset});
    if (!member.compressed) {
      if (member.size > unclaimed) refuse("its members claim more bytes than the file has");
      unclaimed -= member.size;
    }
    members.emplace(rest.substr(kEntryBytes, name_size), member);
    rest.remove_prefix(entry_size);
  }
  return members;
}

void read_zip_member(const InputFile& file, const std::string& name, const ZipMember& member,
                     char* target) {
  constexpr uint64_t kHeaderBytes = 30;
  const std::string header = file.read(member.header_offset, kHeaderBytes);
  if (!header.starts_with("PK\x03\x04")) refuse("the header of ", in_quotes(name), " is corrupt");
  const uint64_t offset = member.header_offset + kHeaderBytes + number_at<uint16_t>(header, 26) +
                          number_at<uint16_t>(header, 28);
  file.read_into(target, offset, member.size);
  // torch.save writes 0 when it is told to compute no checksums.
  if (member.crc != 0 &&
      member.crc != crc32_z(0, reinterpret_cast<const Bytef*>(target), member.size)) {
    refuse("it is corrupt: the checksum of ", in_quotes(name), " is wrong");
  }
}

}  // namespace firesteel::detail
