#pragma once

// Lets a back end that defers work learn where iterations begin and end, while neither it nor the
// engine knows the other.

namespace firesteel::detail {

void set_step_boundary_hook(void (*hook)());

bool has_step_boundary_hook();

/// Calls the hook, if there is one.
void mark_step_boundary();

}  // namespace firesteel::detail
