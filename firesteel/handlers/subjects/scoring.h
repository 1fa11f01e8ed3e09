#pragma once

// What the handlers that watch a score have in common.

#include <optional>
#include <string_view>

#include "firesteel/handlers/subjects/score.h"

namespace firesteel::detail {

/// `given`, or else the direction of the engine's metric that `score` names, or `of_function` if it
/// names none. Throws if that metric has no direction.
Goal goal_of(std::string_view who, const Score& score, const EngineBase& engine,
             std::optional<Goal> given, Goal of_function);

/// Makes `trainer` throw when it starts, and not after an epoch, if `goal_of` is sure to fail for
/// `scored`.
void require_goal_at_start(const char* who, EngineBase& trainer, const Score& score,
                           EngineBase& scored, std::optional<Goal> given);

/// The score, or in a run of several ranks, their weighted mean of it, so that all decide alike.
double agreed_score(const Score& score, const EngineBase& engine, const EngineBase& trainer);

/// Whether `score` is better than `best` by more than `margin`. NaN is never better.
bool improves_on(double best, double score, Goal goal, double margin);

}  // namespace firesteel::detail
