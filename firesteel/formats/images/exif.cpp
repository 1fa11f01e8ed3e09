#include "firesteel/formats/images/image_decoders.h"

namespace firesteel::detail {

// EXIF data is laid out as a TIFF: a byte order, the place of a directory, and there entries of 12
// bytes. Editors often damage it, and viewers then show the image as it is stored, so no error.
int exif_orientation(std::string_view exif) {
  if (exif.starts_with("Exif") && exif.size() >= 6) exif.remove_prefix(6);
  const bool big_endian = exif.starts_with("MM");
  if (!big_endian && !exif.starts_with("II")) return 1;
  const auto number = [&](uint64_t offset, int size) {
    uint64_t value = 0;
    for (int i = 0; i < size && offset + size <= exif.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(exif[offset + (big_endian ? i : size - 1 - i)]);
    }
    return value;
  };
  constexpr uint64_t kOrientationTag = 274;
  constexpr uint64_t kLongType = 4;
  const uint64_t directory = number(4, 4);
  const uint64_t entries = number(directory, 2);
  for (uint64_t i = 0; i < entries; ++i) {
    const uint64_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) != kOrientationTag) continue;
    const uint64_t value = number(entry + 8, number(entry + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= 8 ? static_cast<int>(value) : 1;
  }
  return 1;
}

}  // namespace firesteel::detail
