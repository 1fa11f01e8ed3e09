#pragma once

// What the handlers that watch a score have in common.

#include <optional>
#include <string_view>

#include "firesteel/handlers/subjects/score.h"

namespace firesteel::detail {

/// Which way `score` gets better: `given` if it is set, else the goal of the metric that `score`
/// names, else `of_function`. Throws if the metric has no goal.
Goal goal_of(std::string_view who, const Score& score, const EngineBase& engine,
             std::optional<Goal> given, Goal of_function);

/// Reports a missing goal early: if `goal_of` is sure to throw for the engine `scored`, `trainer`
/// throws when it starts, and not after its first epoch.
void require_goal_at_start(const char* who, EngineBase& trainer, const Score& score,
                           EngineBase& scored, std::optional<Goal> given);

/// The score, or in a run of several ranks, their weighted mean of it, so that all decide alike.
double agreed_score(const Score& score, const EngineBase& engine, const EngineBase& trainer);

/// Whether `score` is better than `best` by more than `margin`. NaN is never better.
bool improves_on(double best, double score, Goal goal, double margin);

}  // namespace firesteel::detail
