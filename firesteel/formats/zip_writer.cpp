#include "firesteel/formats/zip_writer.h"

#include <zlib.h>

#include <algorithm>

#include "firesteel/core/refusal.h"

// The fields are those of PKWARE's APPNOTE.TXT, section 4.3.

namespace firesteel::detail {
namespace {

constexpr uint64_t kMost16 = 0xffff;
constexpr uint64_t kMost32 = 0xffffffff;
constexpr uint16_t kZip64Version = 45;

// Little-endian, each as wide as its type.
template <class... Numbers>
std::string zip_fields(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  return bytes;
}

// A value that does not fit gives the largest number, which points to the fields of zip64.
uint16_t field16(uint64_t value) { return static_cast<uint16_t>(std::min(value, kMost16)); }
uint32_t field32(uint64_t value) { return static_cast<uint32_t>(std::min(value, kMost32)); }

std::string extra_field(uint16_t id, const std::string& content) {
  return zip_fields(id, field16(content.size())) + content;
}

std::string zip64_field(std::initializer_list<uint64_t> values) {
  std::string large;
  for (const uint64_t value : values) large += value >= kMost32 ? zip_fields(value) : "";
  return large.empty() ? "" : extra_field(1, large);
}

}  // namespace

void ZipWriter::write(std::string_view bytes) {
  constexpr size_t kPieceBytes = size_t{1} << 22;
  for (size_t done = 0; done < bytes.size(); done += kPieceBytes)
    append_(bytes.substr(done, kPieceBytes));
  size_ += bytes.size();
}

void ZipWriter::add(std::string_view name, std::string_view data) {
  if (name.size() > kMost16)
    refuse("the name ", in_quotes(name), " is longer than ", kMost16, " bytes");
  constexpr uint16_t kUtf8Name = 1 << 11;
  constexpr uint16_t kFirstDayOf1980 = 33;
  const uint16_t version = std::max<uint64_t>(data.size(), size_) >= kMost32 ? kZip64Version : 20;
  const uLong crc = crc32_z(0, reinterpret_cast<const Bytef*>(data.data()), data.size());
  const std::string shared =
      zip_fields(version, kUtf8Name, /*method=*/uint16_t{0}, /*time=*/uint16_t{0}, kFirstDayOf1980,
                 field32(crc), field32(data.size()), field32(data.size()), field16(name.size()));

  const std::string large = zip64_field({data.size(), data.size(), size_});
  directory_ += "PK\x01\x02" + zip_fields(version) + shared + zip_fields(field16(large.size()));
  directory_.append(10, '\0');  // No comment, the first disk, and no attributes.
  directory_.append(zip_fields(field32(size_))).append(name).append(large);
  ++count_;

  constexpr uint64_t kAlignment = 64;
  constexpr uint64_t kHeaderAndPaddingField = 30 + 4;
  constexpr uint16_t kPaddingId = 0x4246;  // As PyTorch's own writer has it.
  std::string extra = zip64_field({data.size(), data.size()});
  const uint64_t start = size_ + kHeaderAndPaddingField + name.size() + extra.size();
  extra += extra_field(kPaddingId, std::string(-start % kAlignment, '\0'));
  write(concat("PK\x03\x04", shared, zip_fields(field16(extra.size())), name, extra));
  write(data);
}

void ZipWriter::finish() {
  const uint64_t start = size_;
  const uint64_t bytes = directory_.size();
  write(directory_);
  if (count_ >= kMost16 || size_ >= kMost32) {
    const uint64_t end = size_;
    write("PK\x06\x06" + zip_fields(/*rest=*/uint64_t{44}, kZip64Version, kZip64Version,
                                    /*disks=*/uint64_t{0}, count_, count_, bytes, start));
    write("PK\x06\x07" + zip_fields(/*disk=*/uint32_t{0}, end, /*disks=*/uint32_t{1}));
  }
  write("PK\x05\x06" + zip_fields(/*disks=*/uint32_t{0}, field16(count_), field16(count_),
                                  field32(bytes), field32(start), /*comment=*/uint16_t{0}));
}

}  // namespace firesteel::detail
