#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace firesteel::detail {

struct FoundRun {
  std::string name;                         ///< Printable, and no other run's.
  std::vector<std::filesystem::path> logs;  ///< The first that can be read is the run's.
};

struct FoundRuns {
  std::vector<FoundRun> runs;
  std::string folder;                 ///< What the names started with, if all started alike.
  std::vector<std::string> problems;  ///< What could not be searched, and why.
  size_t set_aside = 0;               ///< The logs of earlier runs, NAME.old1 and so on.
};

/// Finds each run once, in and below `paths`, which are folders and logs. The runs of one path are
/// in the order of their names, with "run2" before "run10". Throws if a path does not exist.
FoundRuns find_runs(std::span<const std::filesystem::path> paths);

}  // namespace firesteel::detail
