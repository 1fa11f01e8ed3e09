#include "firesteel/logging/report/comparison.h"

#include <algorithm>
#include <set>

#include "firesteel/core/text.h"
#include "firesteel/io/input_file.h"
#include "firesteel/logging/report/log_reader.h"
#include "firesteel/logging/report/page.h"
#include "firesteel/logging/report/run_finder.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kWriteReport = "write_report";
constexpr size_t kMostPageNames = 500'000;
constexpr size_t kMostPageNameBytes = size_t{128} << 20;
constexpr size_t kMostPageExtraBytes = size_t{64} << 20;
constexpr size_t kMostListedItems = 40;

/// Holds the runs within the size of one page while they are read.
class PageBudget {
 public:
  /// Call it after each run that is added.
  void admit_last(Comparison& comparison) {
    std::vector<RunSummary>& runs = comparison.runs;
    RunSummary& run = runs.back();
    run.thin(most_buckets_);
    if (total_.extra_bytes > kMostPageExtraBytes) run.drop_extras();
    total_.names += run.size().names;
    total_.name_bytes += run.size().name_bytes;
    total_.extra_bytes += run.size().extra_bytes;
    total_.points += run.size().points;
    if (total_.names > kMostPageNames || total_.name_bytes > kMostPageNameBytes) {
      fail(kWriteReport, "expected at most ", kMostPageNames, " series and parameters in ",
           kMostPageNameBytes >> 20, " MiB, got more in the first ", runs.size(), " runs, up to \"",
           printable(comparison.logs.back().native()), "\"; name fewer folders");
    }
    if (total_.extra_bytes > kMostPageExtraBytes && run.size().extra_bytes > 0) {
      for (RunSummary& each : runs) each.drop_extras();
      comparison.notes.push_back(concat("left out the matrices and strings, which take over ",
                                        kMostPageExtraBytes >> 20, " MiB; name fewer runs"));
    }
    while (total_.points > kMostPagePoints && most_buckets_ > 1) {
      most_buckets_ /= 2;
      total_.points = 0;
      for (RunSummary& each : runs) {
        each.thin(most_buckets_);
        total_.points += each.size().points;
      }
    }
  }

 private:
  RunSummary::Size total_;
  size_t most_buckets_ = Curve::kMostBuckets;
};

/// Adds the first of the run's logs that can be read, and returns whether there is one.
bool read_run(const FoundRun& found, Comparison& comparison) {
  for (const std::filesystem::path& log : found.logs) {
    const std::string quoted = '"' + printable(log.native()) + '"';
    try {
      ReadLog read = read_log(log);
      for (const std::string& problem : read.problems)
        comparison.notes.push_back(concat(quoted, ": ", problem));
      read.run.name = found.name;
      comparison.runs.push_back(std::move(read.run));
      comparison.logs.push_back(log);
      return true;
    } catch (const Error& error) {
      comparison.notes.push_back(concat("left out ", quoted, ": ", error.what()));
    }
  }
  return false;
}

template <class Items>
std::string one_on_each_line(const Items& items) {
  std::string text;
  size_t count = 0;
  for (const auto& item : items) {
    if (count++ == kMostListedItems)
      return concat(text, "\n  and ", items.size() - kMostListedItems, " more");
    text += "\n  " + printable(item);
  }
  return text;
}

/// Puts the chosen metric first.
void apply_choice(const std::string& metric, std::optional<Goal> goal,
                  std::span<const RunSummary> runs, std::vector<MetricGoal>& goals) {
  if (std::ranges::none_of(runs, [&](const auto& run) { return run.curves().contains(metric); })) {
    std::set<std::string_view> names;
    for (const RunSummary& run : runs) {
      for (const auto& [name, curve] : run.curves()) names.insert(name);
    }
    fail("--rank", "no run has logged ", in_quotes(metric), "; they have",
         names.empty() ? " no numbers" : one_on_each_line(names));
  }
  const auto known = std::ranges::find(goals, metric, &MetricGoal::metric);
  if (!goal && known == goals.end()) {
    fail("--rank", "it is not known whether a higher or a lower ", in_quotes(metric),
         " is better; add --goal maximize or --goal minimize");
  }
  const MetricGoal chosen = goal ? MetricGoal{metric, *goal, "choice"} : *known;
  if (known != goals.end()) goals.erase(known);
  goals.insert(goals.begin(), chosen);
}

}  // namespace

Comparison compare_runs(std::span<const std::filesystem::path> paths,
                        const std::filesystem::path& page, const RankingChoice& choice) {
  const std::filesystem::path target = page_path(kWriteReport, page);
  if (paths.empty()) fail(kWriteReport, "expected at least one run, got none");
  FoundRuns found = find_runs(paths);
  Comparison comparison;
  comparison.notes = std::move(found.problems);
  PageBudget budget;
  for (const FoundRun& run : found.runs) {
    if (read_run(run, comparison)) budget.admit_last(comparison);
  }
  if (found.set_aside > 0) {
    comparison.notes.push_back(concat("left out ", found.set_aside,
                                      " files NAME.old1, NAME.old2 and so on, which later ",
                                      "runs set aside; to include one, give its path"));
  }
  if (comparison.runs.empty())
    fail(kWriteReport, "expected at least one run, got none:", one_on_each_line(comparison.notes));
  for (const std::string& note : comparison.notes) warn(note);

  std::vector<MetricGoal> goals = known_goals(comparison.runs);
  if (choice.metric) apply_choice(*choice.metric, choice.goal, comparison.runs, goals);
  if (goals.empty()) {
    for (const RunSummary& run : comparison.runs) comparison.ranking.push_back({.run = &run});
  } else {
    comparison.ranked_by = goals.front();
    comparison.ranking = rank_runs(comparison.runs, goals.front());
  }
  comparison.parameters = differing_parameters(comparison.runs);
  write_page(target, {.runs = comparison.runs,
                      .folder = found.folder,
                      .goals = std::move(goals),
                      .parameters = comparison.parameters,
                      .notes = comparison.notes});
  return comparison;
}

}  // namespace firesteel::detail
