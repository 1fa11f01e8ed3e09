#pragma once

// What the tests can do to the trainee's process, each asked for by a word of its command line.

#include <set>
#include <string>

namespace firesteel::testing {

using Words = std::set<std::string, std::less<>>;

/// `no-flock`, `grouping`, `system-locale` and `close-late`.
void prepare_process(const Words& words);

/// Waits for a forked child, and throws unless it ends with that wait status.
void wait_for_child(int child, int expected = 0);

}  // namespace firesteel::testing
