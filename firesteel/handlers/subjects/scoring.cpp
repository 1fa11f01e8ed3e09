#include "firesteel/handlers/subjects/scoring.h"

#include <algorithm>
#include <cmath>

#include "firesteel/distributed/collectives.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/metric_names.h"

namespace firesteel::detail {

Goal goal_of(std::string_view who, const Score& score, const EngineBase& engine,
             std::optional<Goal> given, Goal of_function) {
  if (given || score.metric().empty()) return given.value_or(of_function);
  if (const auto own = part_of<MetricNames>(engine)->goal_of(score.metric())) return *own;
  fail(who, "it is not known whether a higher or a lower '", score.metric(),
       "' is better; set .goal to fs::Goal::maximize or fs::Goal::minimize");
}

void require_goal_at_start(const char* who, EngineBase& trainer, const Score& score,
                           EngineBase& scored, std::optional<Goal> given) {
  const auto check = [=, scored = EngineRef(scored)] {
    if (scored.expired()) return;
    // A name that no metric has may yet come as an entry of one's Dict.
    const auto names = part_of<MetricNames>(scored.get());
    if (names->owners.empty() || names->find(score.metric()) != nullptr)
      goal_of(who, score, scored.get(), given, Goal::maximize);
  };
  trainer.on(events::started, check, {who, Order::last});
}

double agreed_score(const Score& score, const EngineBase& engine, const EngineBase& trainer) {
  const double own = score(engine);
  const auto is_on_hosts = [](const EngineBase& one) {
    return one.is_running() && EngineAccess::loop(one).has_joined_hosts();
  };
  if (has_peer_hosts() && (is_on_hosts(engine) || is_on_hosts(trainer)))
    return same_as_first_host(own, "the agreement on a score").as<double>();
  if (!has_peers() || !(engine.is_shared() || (trainer.is_shared() && trainer.is_running())))
    return own;
  const auto all = Value(all_gather_values(std::vector{own, engine.state().batch_weight},
                                           "the agreement on a score"))
                       .as<std::vector<std::vector<double>>>();
  if (std::ranges::all_of(all, [&](const auto& rank) { return rank[0] == all[0][0]; })) return own;
  double sum = 0;
  double weights = 0;
  for (const std::vector<double>& rank : all) {
    if (rank[1] > 0) sum += rank[0] * rank[1];
    weights += rank[1];
  }
  return sum / weights;
}

bool improves_on(double best, double score, Goal goal, double margin) {
  if (std::isnan(best)) return !std::isnan(score);
  if (std::isinf(best)) margin = 0;
  return goal == Goal::maximize ? score > best + margin : score < best - margin;
}

}  // namespace firesteel::detail
