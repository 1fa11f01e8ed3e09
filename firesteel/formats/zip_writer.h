#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace firesteel::detail {

/// Writes a zip file with no compression and no dates, so that the same members give the same
/// bytes. Each member's data starts at a multiple of 64 bytes, for readers that map the file.
class ZipWriter {
 public:
  /// `append` is given the file's bytes, piece by piece.
  explicit ZipWriter(std::function<void(std::string_view)> append) : append_(std::move(append)) {}

  void add(std::string_view name, std::string_view data);
  /// Writes the directory, with which the file ends.
  void finish();

 private:
  void write(std::string_view bytes);

  std::function<void(std::string_view)> append_;
  uint64_t size_ = 0;
  uint64_t count_ = 0;
  std::string directory_;
};

}  // namespace firesteel::detail
