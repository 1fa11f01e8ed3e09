#pragma once

// Which run a log belongs to. A hidden file beside it, `.NAME.run`, says so, lists the earlier
// runs' files that were set aside, and is locked while a run is logging. A log with no such file is
// from format 1, and belongs to whichever run resumes there.

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "firesteel/logging/records/log_sink.h"

namespace firesteel::detail {

/// Keeps other runs away from the log while the result lives. Throws if one has it.
std::shared_ptr<void> lock_log(const std::filesystem::path& location);

/// Whether the log is that run's, or of no known run.
bool may_be_log_of(const std::filesystem::path& location, const std::string& run);

/// Keeps the first `size` bytes of a log, for a resumed run to go on from. If `size` is 0, the file
/// is renamed to NAME.old1, or to the next free number.
void keep_start_of(const std::filesystem::path& path, uint64_t size);

class LogOwner {
 public:
  struct File {
    std::filesystem::path path;
    std::string name_aside;  ///< It gets ".old1", or the next free number.
  };

  explicit LogOwner(std::filesystem::path location) : location_(std::move(location)) {}

  /// Whether `run` goes on from where this object's own run stopped, so that nothing needs cutting.
  bool goes_on(const RunStart& run);
  /// Sets `files` aside unless `run` resumes in them, and returns whether it resumes. It brings
  /// back those that `run` had before another run came.
  bool take(const RunStart& run, const std::vector<File>& files);

  /// Call it before each write. Throws LogRejected if the run has ended and another has the log
  /// now.
  void will_write(int64_t step);
  void finish() { is_finished_ = true; }

 private:
  std::filesystem::path location_;
  std::string run_;
  int64_t step_ = 0;
  bool is_finished_ = false;
};

}  // namespace firesteel::detail
