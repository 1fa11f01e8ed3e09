#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "firesteel/backends/xla/lazy/hash.h"

namespace firesteel::detail::xla {

/// Compiled programs, one file each, shared by any number of processes with no lock: an entry
/// appears by a rename, and carries its own checksum. Trouble with the disk is never an error.
/// A folder or an entry that another user can write is not used.
class DiskCache {
 public:
  /// The cache that the environment asks for, unless it is turned off.
  static std::optional<DiskCache> from_environment();

  /// Nothing if the entry is missing or corrupt.
  std::optional<std::string> load(const Fingerprint& key) const;
  /// Then removes the entries that were used longest ago, down to the size limit.
  void store(const Fingerprint& key, std::string_view program) const;

 private:
  DiskCache(std::filesystem::path folder, int64_t limit)
      : folder_(std::move(folder)), limit_(limit) {}

  std::filesystem::path path_of(const Fingerprint& key) const;
  void trim() const;

  std::filesystem::path folder_;
  int64_t limit_;
};

}  // namespace firesteel::detail::xla
