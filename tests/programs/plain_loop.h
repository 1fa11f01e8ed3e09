#pragma once

#include "tests/programs/outcome.h"
#include "tests/programs/program.h"

namespace firesteel::testing {

struct PlainResult {
  Numbers values;
  /// False if rounding could turn one of its decisions, or a metric had nothing to count.
  bool is_decisive = true;
};

/// What the program means, as a LibTorch loop on the CPU. Of Firesteel it uses only the order in
/// which a loader with the same seed shuffles.
PlainResult run_plain_loop(const Program& program);

}  // namespace firesteel::testing
