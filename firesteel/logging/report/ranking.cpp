#include "firesteel/logging/report/ranking.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "firesteel/io/number_text.h"

namespace firesteel::detail {
namespace {

// "test/loss" and "val_loss" have one, but not "negative_loss" or "loss_scale".
std::optional<Goal> goal_by_name(std::string_view name) {
  name.remove_prefix(name.rfind('/') + 1);
  for (const std::string_view split : {"train_", "val_", "valid_", "eval_", "test_"}) {
    if (name.starts_with(split)) name.remove_prefix(split.size());
  }
  if (name == "loss") return Goal::minimize;
  if (name == "accuracy") return Goal::maximize;
  return std::nullopt;
}

// A model is chosen on validation data, and last of all on what it was trained on.
int place_of_split(std::string_view name) {
  if (name.starts_with("val") || name.starts_with("eval")) return 0;
  return name.starts_with("test") ? 1 : name.starts_with("train") ? 3 : 2;
}

// As in "test/recall/3".
bool is_vector_item(std::string_view name) {
  const size_t last = name.find_last_not_of("0123456789");
  return last != std::string_view::npos && name[last] == '/';
}

}  // namespace

std::vector<MetricGoal> known_goals(std::span<const RunSummary> runs) {
  struct Seen {
    int64_t runs = 0;
    bool minimized = false;
    bool maximized = false;
  };
  std::map<std::string_view, Seen> metrics;
  for (const RunSummary& run : runs) {
    for (const auto& [name, curve] : run.curves()) ++metrics[name].runs;
    for (const auto& [name, goal] : run.goals())
      (goal == Goal::minimize ? metrics[name].minimized : metrics[name].maximized) = true;
  }
  std::vector<MetricGoal> goals;
  for (const auto& [name, seen] : metrics) {
    if (seen.minimized != seen.maximized) {
      goals.push_back(
          {std::string(name), seen.minimized ? Goal::minimize : Goal::maximize, "logs"});
    } else if (const auto goal = goal_by_name(name); goal && !seen.minimized) {
      goals.push_back({std::string(name), *goal, "name"});
    }
  }
  std::ranges::stable_sort(goals, {}, [&](const MetricGoal& each) {
    const int64_t count = metrics.at(each.metric).runs;
    return std::tuple(2 * count < std::ssize(runs), is_vector_item(each.metric),
                      place_of_split(each.metric), std::ranges::count(each.metric, '/'), -count,
                      each.goal == Goal::minimize);
  });
  return goals;
}

std::vector<std::string> differing_parameters(std::span<const RunSummary> runs) {
  struct Seen {
    std::string first;
    size_t same = 0;
  };
  std::map<std::string_view, Seen> seen;
  std::vector<std::string> names;
  size_t with_parameters = 0;
  for (const RunSummary& run : runs) {
    if (!run.parameters().empty()) ++with_parameters;
    for (const auto& [name, value] : run.parameters()) {
      const std::string text = plain_text(value);
      const auto [place, is_new] = seen.try_emplace(name, Seen{text});
      if (is_new) names.push_back(name);
      if (place->second.first == text) ++place->second.same;
    }
  }
  std::erase_if(names, [&](const auto& name) { return seen.at(name).same == with_parameters; });
  return names;
}

std::vector<RankedRun> rank_runs(std::span<const RunSummary> runs, const MetricGoal& by) {
  const bool lowest = by.goal == Goal::minimize;
  std::vector<RankedRun> ranked;
  for (const RunSummary& run : runs) {
    RankedRun& row = ranked.emplace_back(RankedRun{.run = &run});
    if (const auto curve = run.curves().find(by.metric); curve != run.curves().end()) {
      row.best = lowest ? curve->second.lowest() : curve->second.highest();
      row.last = curve->second.last();
    }
  }
  const auto order = [lowest](const RankedRun& row) {
    if (!row.best) return std::pair(row.last ? 2 : 3, 0.0);
    return std::pair(std::isfinite(*row.last) ? 0 : 1, lowest ? row.best->value : -row.best->value);
  };
  std::ranges::stable_sort(ranked, {}, order);
  for (size_t i = 0; i < ranked.size() && order(ranked[i]).first == 0; ++i) {
    const bool is_tie = i > 0 && order(ranked[i]) == order(ranked[i - 1]);
    ranked[i].rank = is_tie ? *ranked[i - 1].rank : int64_t(i) + 1;
  }
  return ranked;
}

}  // namespace firesteel::detail
