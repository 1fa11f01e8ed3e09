#include "firesteel/logging/records/image_spill.h"

#include <unistd.h>

#include <utility>

namespace firesteel::detail {

size_t image_bytes(const LogRecord& record) {
  size_t bytes = 0;
  for (const LogEntry& entry : record.entries) {
    if (const auto* image = std::get_if<LogImage>(&entry.value))
      bytes += image->height * image->width * image->channels;
  }
  return bytes;
}

std::optional<uint64_t> ImageSpill::put(LogRecord& record) {
  if (std::FILE* opened = file_ ? nullptr : std::tmpfile())
    file_.reset(opened, [](std::FILE* file) { std::fclose(file); });
  if (!file_ || size_ + image_bytes(record) > limit_) return std::nullopt;
  uint64_t end = size_;
  for (LogEntry& entry : record.entries) {
    auto* image = std::get_if<LogImage>(&entry.value);
    if (image == nullptr) continue;
    const std::vector<uint8_t> pixels = std::move(image->pixels);
    if (::pwrite(fileno(file_.get()), pixels.data(), pixels.size(), off_t(end)) !=
        std::ssize(pixels))
      return std::nullopt;
    end += pixels.size();
  }
  ++records_;
  return std::exchange(size_, end);
}

void ImageSpill::take(LogRecord& record, uint64_t place) {
  bool is_whole = true;
  for (LogEntry& entry : record.entries) {
    auto* image = std::get_if<LogImage>(&entry.value);
    if (image == nullptr) continue;
    image->pixels.resize(image->height * image->width * image->channels);
    is_whole &= ::pread(fileno(file_.get()), image->pixels.data(), image->pixels.size(),
                        off_t(place)) == std::ssize(image->pixels);
    place += image->pixels.size();
  }
  if (!is_whole) drop_images(record);
  if (--records_ > 0) return;
  file_.reset();
  size_ = 0;
}

void drop_images(LogRecord& record) {
  std::erase_if(record.entries, [](const LogEntry& entry) {
    return std::holds_alternative<LogImage>(entry.value);
  });
}

}  // namespace firesteel::detail
