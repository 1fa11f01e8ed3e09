#pragma once

// A lock for a file system with no flock. Whoever wants it makes an empty file beside the locked
// one, named after its process, and then looks for the files of others: of two who come together,
// at least one sees the other. A claim of this machine counts while its process lives. Its holder
// touches it every few seconds, so one of another machine counts until it has lain still too long.

#include <filesystem>
#include <memory>
#include <thread>

#include "firesteel/io/process/forks.h"

namespace firesteel::detail {

class LockClaim {
 public:
  /// Null if another claim on `file` counts. It may watch one for up to a minute to know.
  static std::shared_ptr<LockClaim> try_to_make(const std::filesystem::path& file);

  explicit LockClaim(std::filesystem::path claim);
  LockClaim(const LockClaim&) = delete;
  LockClaim& operator=(const LockClaim&) = delete;
  ~LockClaim();

  HomeProcess home() const { return home_; }

 private:
  HomeProcess home_;
  std::filesystem::path path_;
  std::jthread toucher_;
};

}  // namespace firesteel::detail
