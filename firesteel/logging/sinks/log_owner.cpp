#include "firesteel/logging/sinks/log_owner.h"

#include <algorithm>
#include <fstream>
#include <iomanip>

#include "firesteel/io/file_lock.h"
#include "firesteel/io/growing_file.h"

namespace firesteel::detail {
namespace {

using Path = std::filesystem::path;

Path record_of(const Path& location) {
  return location.parent_path() / concat('.', location.filename().string(), ".run");
}

// Beside `path`, `name` with ".old1" or the next free number after it.
Path name_aside(const Path& path, const std::string& name) {
  for (int number = 1;; ++number) {
    auto target = path.parent_path() / concat(name, ".old", number);
    if (!std::filesystem::exists(target)) return target;
  }
}

// A pipe or a terminal has no owner.
bool is_special(const Path& location) {
  std::error_code ignored;
  return std::filesystem::is_other(location, ignored);
}

// Each line is a run's id and two quoted names: a file and its name aside, or two empty ones for
// the run that took the log.
struct OwnerRecord {
  struct Aside {
    std::string run, name, aside;
  };

  explicit OwnerRecord(const Path& location) {
    std::ifstream file(record_of(location));
    for (Aside line; file >> line.run >> std::quoted(line.name) >> std::quoted(line.aside);) {
      if (line.name.empty()) {
        owner = line.run;
      } else {
        std::erase_if(set_aside, [&](const Aside& earlier) { return earlier.aside == line.aside; });
        set_aside.push_back(line);
      }
    }
  }

  static void add(const Path& location, const Aside& line) {
    append_to_file(record_of(location), concat(line.run, ' ', std::quoted(line.name), ' ',
                                               std::quoted(line.aside), '\n'));
  }

  std::string owner;
  std::vector<Aside> set_aside;
};

}  // namespace

std::shared_ptr<void> lock_log(const Path& location) {
  if (location.empty() || is_special(location)) return nullptr;
  std::shared_ptr<void> lock;
  try {
    std::filesystem::create_directories(location.parent_path());
    lock = FileLock::try_to_take(record_of(location));
  } catch (const std::system_error& error) {
    fail("Logger", "cannot write in ", location.parent_path(), ": ", error.code().message(),
         "; give the logs a folder that can be written");
  }
  if (!lock) {
    fail("Logger", "another run is logging to ", location.parent_path(),
         "; stop that run, or give this one a folder of its own");
  }
  return lock;
}

bool may_be_log_of(const Path& location, const std::string& run) {
  const std::string owner = OwnerRecord(location).owner;
  return owner.empty() || owner == run;
}

void keep_start_of(const Path& path, uint64_t size) {
  if (size > 0) return std::filesystem::resize_file(path, size);
  if (std::filesystem::is_regular_file(path))
    std::filesystem::rename(path, name_aside(path, path.filename()));
}

bool LogOwner::goes_on(const RunStart& run) {
  is_finished_ = false;
  return run.id == run_ && run.step >= step_ &&
         (is_special(location_) || OwnerRecord(location_).owner == run_);
}

bool LogOwner::take(const RunStart& run, const std::vector<File>& files) {
  step_ = run.step;
  is_finished_ = false;
  run_ = run.id.empty() ? "unknown" : run.id;
  if (is_special(location_)) return run.step > 0;
  const OwnerRecord record(location_);
  // A run may have been saved before its first iteration.
  const bool resumes = run.step > 0 || (!run.id.empty() && record.owner == run.id);
  if (!resumes || !(record.owner.empty() || record.owner == run_)) {
    for (const auto& [path, name] : files) {
      if (!std::filesystem::is_regular_file(path)) continue;
      const Path aside = name_aside(path, name);
      OwnerRecord::add(location_, {record.owner.empty() ? "unknown" : record.owner, path.filename(),
                                   aside.filename()});
      std::filesystem::rename(path, aside);
    }
    for (const auto& [owner, name, aside] : record.set_aside) {
      const Path from = location_.parent_path() / Path(aside).filename();
      const Path to = location_.parent_path() / Path(name).filename();
      if (run.step > 0 && owner == run.id && std::filesystem::exists(from) &&
          !std::filesystem::exists(to))
        std::filesystem::rename(from, to);
    }
  }
  if (record.owner != run_) OwnerRecord::add(location_, {run_, "", ""});
  return resumes;
}

void LogOwner::will_write(int64_t step) {
  if (is_finished_ && !may_be_log_of(location_, run_))
    throw LogRejected("its run has ended, and another run has taken the log over");
  step_ = std::max(step_, step);
}

}  // namespace firesteel::detail
