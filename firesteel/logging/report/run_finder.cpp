#include "firesteel/logging/report/run_finder.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>
#include <map>
#include <set>

#include "firesteel/core/text.h"
#include "firesteel/logging/report/log_reader.h"
#include "firesteel/logging/sinks/log_owner.h"

namespace firesteel::detail {
namespace {

using Path = std::filesystem::path;
using FileIdentity = std::pair<dev_t, ino_t>;

constexpr size_t kMostRuns = 20'000;
// In the order of how much of a run they hold.
constexpr std::array<std::string_view, 3> kUsualLogs{"report.jsonl", "metrics.jsonl",
                                                     "metrics.csv"};

FileIdentity identity_of(const Path& path) {
  struct stat status{};
  ::stat(path.empty() ? "." : path.c_str(), &status);
  return {status.st_dev, status.st_ino};
}

bool comes_before(const Path& a, const Path& b) { return ::strverscmp(a.c_str(), b.c_str()) < 0; }

size_t usual_place(const Path& file) {
  return std::ranges::find(kUsualLogs, file.filename().native()) - kUsualLogs.begin();
}

bool is_usual(const Path& file) { return usual_place(file) < kUsualLogs.size(); }

bool has_log_extension(const Path& file) {
  return file.extension() == ".jsonl" || file.extension() == ".csv";
}

bool is_set_aside(const Path& file) {
  return file.extension().native().starts_with(".old") && has_log_extension(file.stem());
}

// The files of a folder that have the same key are one run, written by several sinks.
std::string run_key(const Path& file) {
  return is_usual(file) ? "" : has_log_extension(file) ? file.stem() : file.filename();
}

// A link to a folder above itself would bring in everything beside the folder that was asked for.
bool leads_upward(const Path& link) {
  std::error_code error;
  const Path target = std::filesystem::canonical(link, error);
  const Path folder = std::filesystem::canonical(link.parent_path(), error);
  return std::ranges::mismatch(target, folder).in1 == target.end();
}

Path without_end_slash(const Path& path) { return path.has_filename() ? path : path.parent_path(); }

class RunFinder {
 public:
  void search(const Path& path) {
    std::error_code error;
    const auto status = std::filesystem::status(path, error);
    if (status.type() == std::filesystem::file_type::not_found) {
      fail("write_report", "expected a run's folder or log, but there is no \"",
           printable(path.native()), '"');
    }
    const size_t first = found_.runs.size();
    if (std::filesystem::is_directory(status)) {
      const size_t seen = seen_;
      search_below(path);
      if (seen_ == seen) {
        note(path,
             "expected report.jsonl, metrics.jsonl, metrics.csv or another log in it or "
             "below it, but it has none of them");
      }
    } else if (std::filesystem::is_regular_file(status)) {
      add_run({path});
    } else {
      note(path, error ? error.message() : "expected a folder or a regular file");
    }
    std::sort(found_.runs.begin() + std::ptrdiff_t(first), found_.runs.end(),
              [](const FoundRun& a, const FoundRun& b) { return comes_before(a.name, b.name); });
  }

  FoundRuns finish() && {
    if (found_.runs.size() > 1) remove_shared_folder();
    std::set<std::string> taken;
    std::map<std::string, int> repeats;
    for (FoundRun& run : found_.runs) {
      const std::string name = run.name = printable(run.name);
      while (!taken.insert(run.name).second)
        run.name = concat(name, " (", ++repeats[name] + 1, ')');
    }
    return std::move(found_);
  }

 private:
  // Links come last, so that a run has its own name and not that of a link such as "latest".
  void search_below(const Path& root) {
    std::deque<Path> folders{root};
    std::deque<Path> links;
    while (!folders.empty() || !links.empty()) {
      std::deque<Path>& queue = folders.empty() ? links : folders;
      const Path folder = std::move(queue.front());
      queue.pop_front();
      std::error_code error;
      if (!std::filesystem::is_directory(folder, error)) {
        add_logs({folder});
      } else if (folders_.insert(identity_of(folder)).second) {
        list(folder, folders, links);
      } else {
        ++seen_;
      }
    }
  }

  void list(const Path& folder, std::deque<Path>& folders, std::deque<Path>& links) {
    std::vector<Path> files;
    const size_t earlier_links = links.size();
    std::error_code error;
    for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
         entry.increment(error)) {
      const Path& path = entry->path();
      if (path.filename().native().starts_with('.')) continue;
      std::error_code unknown;
      const bool is_link = entry->is_symlink(unknown);
      if (entry->is_directory(unknown)) {
        if (!is_link || !leads_upward(path)) (is_link ? links : folders).push_back(path);
      } else if (has_log_extension(path)) {
        if (is_link && !is_usual(path)) {
          links.push_back(path);
        } else {
          files.push_back(path);
        }
      } else if (is_set_aside(path)) {
        ++found_.set_aside;
      } else if (unknown == std::errc::filename_too_long) {
        note(path, unknown.message());
      }
    }
    if (error) note(folder, "cannot list it: " + error.message());
    std::sort(links.begin() + std::ptrdiff_t(earlier_links), links.end());
    add_logs(std::move(files));
  }

  /// Adds the runs among the files of one folder.
  void add_logs(std::vector<Path> files) {
    const auto order = [](const Path& file) {
      return std::pair(usual_place(file), file.extension() == ".csv");
    };
    std::ranges::sort(files, {}, order);
    std::map<std::string, std::vector<Path>> runs;
    for (const Path& file : files) {
      if (is_log(file)) runs[run_key(file)].push_back(file);
    }
    for (auto& [key, logs] : runs) add_run(std::move(logs));
  }

  // One that has a usual name or an owner is read in any case, so that its damage is reported.
  bool is_log(const Path& file) {
    std::error_code error;
    if (!std::filesystem::is_regular_file(file, error)) {
      if (error) note(file, error.message());
      return false;
    }
    try {
      return is_usual(file) || starts_as_log(file) || !may_be_log_of(file, "");
    } catch (const Error& problem) {
      note(file, problem.what());
      return false;
    }
  }

  void add_run(std::vector<Path> logs) {
    ++seen_;
    const Path& log = logs.front();
    if (!keys_.emplace(identity_of(log.parent_path()), run_key(log)).second ||
        !files_.insert(identity_of(log)).second)
      return;
    if (found_.runs.size() == kMostRuns) {
      fail("write_report", "expected at most ", kMostRuns, " runs, got more at \"",
           printable(log.native()), "\"; name fewer folders");
    }
    Path name = without_end_slash((is_usual(log) ? log.parent_path() : log).lexically_normal());
    if (name.empty() || name.filename() == "." || name.filename() == "..")
      name = std::filesystem::canonical(name.empty() ? "." : name).filename();
    found_.runs.push_back({name, std::move(logs)});
  }

  void remove_shared_folder() {
    std::string_view shared = found_.runs.front().name;
    for (const FoundRun& run : found_.runs)
      shared = shared.substr(0, std::ranges::mismatch(shared, run.name).in1 - shared.begin());
    const size_t slash = shared.rfind('/');
    if (slash == std::string_view::npos || slash == 0) return;
    found_.folder = printable(shared.substr(0, slash));
    for (FoundRun& run : found_.runs) run.name.erase(0, slash + 1);
  }

  void note(const Path& path, const std::string& cause) {
    ++seen_;
    found_.problems.push_back(concat("left out \"", printable(path.native()), "\": ", cause));
  }

  FoundRuns found_;
  size_t seen_ = 0;  // Runs, repeats and problems.
  std::set<FileIdentity> folders_;
  std::set<FileIdentity> files_;
  std::set<std::pair<FileIdentity, std::string>> keys_;  // A folder, and a run's key in it.
};

}  // namespace

FoundRuns find_runs(std::span<const Path> paths) {
  RunFinder finder;
  // A shell's `sweep/*` may give a link before the run that it points to.
  for (const bool links : {false, true}) {
    for (const Path& path : paths) {
      std::error_code ignored;
      if (std::filesystem::is_symlink(without_end_slash(path), ignored) == links)
        finder.search(path);
    }
  }
  return std::move(finder).finish();
}

}  // namespace firesteel::detail
