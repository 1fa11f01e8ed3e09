#pragma once

// What the readers share: reads that are checked against the file's size.

#include <bit>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "firesteel/core/refusal.h"
#include "firesteel/io/file_error.h"

namespace firesteel::detail {

static_assert(std::endian::native == std::endian::little, "the file formats are little-endian");

/// Runs `read`, and turns what it refuses into a FileError that names `path`.
template <class Read>
auto reading(const std::filesystem::path& path, const Read& read) {
  try {
    return read();
  } catch (const FileError&) {
    throw;
  } catch (const Error& error) {
    throw FileError(concat("cannot read ", path.string(), ": ", error.what()));
  }
}

/// The little-endian number at `offset`.
template <class T>
T number_at(std::string_view bytes, uint64_t offset) {
  if (offset > bytes.size() || sizeof(T) > bytes.size() - offset) refuse("it is cut short");
  T value;
  std::memcpy(&value, bytes.data() + offset, sizeof(T));
  return value;
}

/// A regular file, which several threads may read at once.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  uint64_t size() const { return size_; }
  /// Refuses a range that is not in the file.
  void require(uint64_t offset, uint64_t count) const;
  void read_into(void* target, uint64_t offset, uint64_t count) const;
  std::string read(uint64_t offset, uint64_t count) const;
  /// Refuses a file of more than `limit` bytes.
  std::string read_all(uint64_t limit) const;
  /// The whole file in memory that is copied on a write, or null if it cannot be mapped.
  std::shared_ptr<char> map() const;

 private:
  int descriptor_;
  uint64_t size_ = 0;
};

}  // namespace firesteel::detail
