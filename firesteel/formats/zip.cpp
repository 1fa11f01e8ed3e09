#include "firesteel/formats/zip.h"

#include <zlib.h>

#include <algorithm>
#include <utility>

// The offsets are those of PKWARE's APPNOTE.TXT, section 4.3.

namespace firesteel::detail {
namespace {

constexpr uint32_t kInZip64Field = 0xffffffff;
constexpr uint64_t kZipChunkBytes = uint64_t{1} << 19;
// A file may unpack to this many bytes, or to so many times its own size.
constexpr uint64_t kAlwaysUnpacked = uint64_t{1} << 31;
constexpr uint64_t kMostGrowth = 200;

std::string read_central_directory(const InputFile& file) {
  constexpr uint64_t kEndBytes = 22;
  constexpr uint64_t kLocatorBytes = 20;
  constexpr uint64_t kEnd64Bytes = 56;
  const uint64_t tail_size = std::min(file.size(), kLocatorBytes + kEndBytes + 0xffff);
  const std::string tail = file.read(file.size() - tail_size, tail_size);
  const size_t end = tail.rfind("PK\x05\x06");
  constexpr std::string_view kCutShort =
      "it is cut short: the directory at the end of the zip file is missing";
  if (end == std::string::npos || tail.size() - end < kEndBytes) refuse(kCutShort);
  uint64_t size = number_at<uint32_t>(tail, end + 12);
  uint64_t offset = number_at<uint32_t>(tail, end + 16);
  if (end >= kLocatorBytes && tail.compare(end - kLocatorBytes, 4, "PK\x06\x07") == 0) {
    const auto end64 = file.read(number_at<uint64_t>(tail, end - kLocatorBytes + 8), kEnd64Bytes);
    // Otherwise this is the end of a member that is itself a zip file, as a .pt2 file has one.
    if (!end64.starts_with("PK\x06\x06")) refuse(kCutShort);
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

// `rest` starts at the member's entry in the directory, and is moved past it.
ZipMember next_zip_member(std::string_view& rest) {
  constexpr size_t kEntryBytes = 46;
  const size_t name_size = number_at<uint16_t>(rest, 28);
  const size_t extra_size = number_at<uint16_t>(rest, 30);
  const size_t entry_size = kEntryBytes + name_size + extra_size + number_at<uint16_t>(rest, 32);
  if (!rest.starts_with("PK\x01\x02") || entry_size > rest.size()) {
    refuse("its zip directory is corrupt");
  }
  const auto method = number_at<uint16_t>(rest, 10);
  ZipMember member{.name = std::string(rest.substr(kEntryBytes, name_size)),
                   .header_offset = number_at<uint32_t>(rest, 42),
                   .size = number_at<uint32_t>(rest, 24),
                   .stored_size = number_at<uint32_t>(rest, 20),
                   .crc = number_at<uint32_t>(rest, 16),
                   .deflated = method == Z_DEFLATED};
  apply_zip64_field(rest.substr(kEntryBytes + name_size, extra_size),
                    {&member.size, &member.stored_size, &member.header_offset});
  if ((number_at<uint16_t>(rest, 8) & 1) != 0) refuse(in_quotes(member.name), " is encrypted");
  if (method != 0 && !member.deflated) {
    refuse(in_quotes(member.name), " has the zip compression method ", method,
           "; only stored and deflated members are read");
  }
  constexpr uint64_t kMostThatDeflateGains = 1032;
  if (member.deflated ? member.size / kMostThatDeflateGains > member.stored_size
                      : member.size != member.stored_size) {
    refuse(in_quotes(member.name), " claims ", member.size, " bytes, which its ",
           member.stored_size, " bytes in the file cannot hold");
  }
  rest.remove_prefix(entry_size);
  return member;
}

}  // namespace

bool is_zip(std::string_view start) {
  return start.starts_with("PK\x03\x04") || start.starts_with("PK\x05\x06");
}

ZipDirectory read_zip_directory(const InputFile& file) {
  const std::string directory = read_central_directory(file);
  ZipDirectory members;
  uint64_t unclaimed = file.size();
  uint64_t unpacked = 0;
  for (std::string_view rest = directory; !rest.empty();) {
    const ZipMember member = next_zip_member(rest);
    if (member.stored_size > unclaimed) refuse("its members claim more bytes than the file has");
    unclaimed -= member.stored_size;
    unpacked += member.size;
    if (!members.emplace(member.name, member).second) {
      refuse("it has two members called ", in_quotes(member.name));
    }
  }
  if (const uint64_t limit = std::max(kAlwaysUnpacked, kMostGrowth * file.size());
      unpacked > limit) {
    refuse("it would unpack to ", unpacked, " bytes; the limit for a file of its size is ", limit,
           ", so save it without compression");
  }
  return members;
}

ZipReader::ZipReader(const InputFile& file, const ZipMember& member)
    : file_(file), member_(member) {
  constexpr uint64_t kHeaderBytes = 30;
  const std::string header = file.read(member.header_offset, kHeaderBytes);
  if (!header.starts_with("PK\x03\x04")) {
    refuse("the header of ", in_quotes(member.name), " is corrupt");
  }
  offset_ = member.header_offset + kHeaderBytes + number_at<uint16_t>(header, 26) +
            number_at<uint16_t>(header, 28);
  file.require(offset_, member.stored_size);
  end_ = offset_ + member.stored_size;
  if (!member.deflated) return;
  stream_ = std::shared_ptr<z_stream>(new z_stream{}, [](z_stream* stream) {
    inflateEnd(stream);
    delete stream;
  });
  if (inflateInit2(stream_.get(), -MAX_WBITS) != Z_OK) throw std::bad_alloc();
}

void ZipReader::read_into(char* target, uint64_t count) {
  if (count > member_.size - done_) refuse(in_quotes(member_.name), " is cut short");
  for (uint64_t at = 0; at < count; at += kZipChunkBytes) {
    const uint64_t size = std::min(kZipChunkBytes, count - at);
    if (member_.deflated) {
      inflate_into(target + at, size);
    } else {
      file_.read_into(target + at, std::exchange(offset_, offset_ + size), size);
    }
    crc_ = crc32_z(crc_, reinterpret_cast<const Bytef*>(target + at), size);
  }
  done_ += count;
  // torch.save writes 0 when it is told to compute no checksums.
  if (done_ == member_.size && member_.crc != 0 && member_.crc != crc_) {
    refuse("it is corrupt: the checksum of ", in_quotes(member_.name), " is wrong");
  }
}

void ZipReader::inflate_into(char* target, uint64_t count) {
  stream_->next_out = reinterpret_cast<Bytef*>(target);
  stream_->avail_out = count;
  while (stream_->avail_out > 0) {
    if (stream_->avail_in == 0) {
      input_ = file_.read(offset_, std::min(kZipChunkBytes, end_ - offset_));
      offset_ += input_.size();
      stream_->next_in = reinterpret_cast<Bytef*>(input_.data());
      stream_->avail_in = input_.size();
    }
    const int status = inflate(stream_.get(), Z_NO_FLUSH);
    if (status != Z_OK && (status != Z_STREAM_END || stream_->avail_out > 0)) {
      refuse("it is corrupt: ", in_quotes(member_.name), " cannot be unpacked");
    }
  }
}

}  // namespace firesteel::detail
