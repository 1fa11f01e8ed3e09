#pragma once

#include <cstdio>
#include <memory>
#include <optional>
#include <vector>

#include "firesteel/logging/records/log_sink.h"

namespace firesteel::detail {

/// Holds the pixels of images in a temporary file, while they wait for a sink that is behind.
class ImageSpill {
 public:
  explicit ImageSpill(uint64_t limit) : limit_(limit) {}

  /// Moves the pixels of the record's images here, and returns their place. Empty if there is no
  /// room.
  std::optional<uint64_t> put(LogRecord& record);
  /// Gives them back. An image that cannot be read is left out.
  void take(LogRecord& record, uint64_t place);

 private:
  uint64_t limit_;
  std::shared_ptr<std::FILE> file_;
  uint64_t size_ = 0;
  size_t records_ = 0;
};

/// The bytes of the record's images, whether it holds their pixels or not.
size_t image_bytes(const LogRecord& record);
void drop_images(LogRecord& record);

}  // namespace firesteel::detail
