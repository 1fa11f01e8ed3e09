#pragma once

#include <string>

#include "firesteel/handlers/score.h"

namespace firesteel::detail {

/// If `on` holds `optimizer_stepped`, warns when an epoch ends and that event has never fired: a
/// hand-written step may not fire it, and `who` would then do nothing.
void warn_if_never_stepped(EngineBase& engine, const EventSet& on, const std::string& who);

/// Runs `action` when a new run starts, and not when an earlier one goes on.
void on_new_run(EngineBase& engine, std::function<void()> action, const std::string& who);

/// Whether `score` is better than `best` by more than `margin`. NaN is never better.
bool improves_on(double best, double score, Goal goal, double margin);

}  // namespace firesteel::detail
