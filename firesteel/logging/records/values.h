#pragma once

// From an engine's state to plain values on the host.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "firesteel/core/goal.h"
#include "firesteel/core/value.h"
#include "firesteel/engine/engine_base.h"

namespace firesteel::detail {

/// False in a process that must neither show nor write anything: a rank other than 0, or a plan.
bool logging_is_on();

/// The time now, to the millisecond.
double seconds_since_1970();

/// "prefix/name", or either alone if the other is empty.
std::string join_names(std::string_view prefix, std::string_view name);

/// Adds `value` to `flat`, with the entries of Dicts and lists under "name/key". Nulls are left
/// out.
void flatten(const std::string& name, const Value& value, Dict& flat);

/// The goal of the engine's metric that is logged as `name`, which may start with a tag. `value`
/// must be the metric's own, so that another number of a like name gets none. It reads no tensor.
std::optional<Goal> goal_of_logged(const EngineBase& engine, std::string_view name,
                                   const Value& value);

/// Replaces each tensor among `values` by a copy on the host, and waits once for each device.
/// It runs no operator on a device.
void fetch_to_host(const std::vector<Value*>& values);

}  // namespace firesteel::detail
