#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "firesteel/core/value.h"
#include "firesteel/io/file_error.h"

namespace firesteel {
namespace detail {
class Checksum;
}

/// A short text that stands for some files and values, to tell later whether they are still the
/// same: the data that a run began with, say. It is equal on every machine and in every release. It
/// finds accidents, and is no proof against a forger.
class FIRESTEEL_API ContentHash {
 public:
  ContentHash();
  ~ContentHash();

  /// Adds a number, a string, a tensor on any device, or a list or Dict of them. Types, shapes,
  /// names and the order all count.
  ContentHash& add(const Value& value);
  /// Adds a file's content, but not its name. Throws a FileError.
  ContentHash& add_file(const std::filesystem::path& path);

  /// 16 hexadecimal digits, for all that was added so far.
  std::string text() const;

 private:
  std::unique_ptr<detail::Checksum> checksum_;
};

}  // namespace firesteel
