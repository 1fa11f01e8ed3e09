#pragma once

#include <deque>
#include <string>
#include <vector>

#include "firesteel/backends/xla/runtime/linearization.h"

namespace firesteel::detail::xla {

/// Notices a step that keeps turning into new programs, and says once what changes in it.
class RecompileWatch {
 public:
  /// Call it for each step, with whether its program was new.
  void observe(const Linearization& trace, bool is_new);

 private:
  struct Line {
    const char* source;
    uint64_t form;
    uint64_t hash;
    LazyType type;
  };
  struct Outline {
    uint64_t operators;  // A hash of the ATen operators in order.
    std::vector<Line> lines;
  };

  static Outline outline_of(const Linearization& trace);
  static std::string difference(const Outline& before, const Outline& now);

  std::deque<Outline> recent_;
  int new_in_a_row_ = 0;
  bool has_warned_ = false;
};

}  // namespace firesteel::detail::xla
