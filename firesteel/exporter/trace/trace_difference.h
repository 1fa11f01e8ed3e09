#pragma once

#include "firesteel/exporter/trace/call_trace.h"

namespace firesteel::detail::exporting {

struct TraceDifference {
  std::string text;  ///< It names the operator.
  /// It is a call of `contiguous`, which LibTorch makes only if a tensor is not contiguous already.
  bool is_of_layout = false;
};

/// The first thing in which two traces differ, but for sizes, numbers and windows.
std::optional<TraceDifference> find_difference(const CallTrace& a, const CallTrace& b);

/// Whether the model has made this held tensor from one number, which then counts as a number.
bool holds_one_number(const TracedTensor& tensor);

bool holds_the_same(const TracedTensor& a, const TracedTensor& b);

}  // namespace firesteel::detail::exporting
