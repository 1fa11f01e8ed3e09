#pragma once

#include "firesteel/backends/xla/lazy/lazy.h"

namespace firesteel::detail::xla {

inline constexpr int64_t kNoDim = -1;

/// Dimensions of an operation's operands and results that can grow at their end together, while the
/// elements that were there keep their values.
struct OperationAxis {
  /// Of the first operands. The others have none.
  Shape operands;
  /// Of every result. With none, the operation combines the elements along the axis, so the added
  /// ones must be neutral.
  int64_t result = kNoDim;
  /// The place among the node's words of one that holds the result's size along the axis.
  int64_t size_word = kNoDim;

  int64_t of_operand(size_t i) const { return i < operands.size() ? operands[i] : kNoDim; }
  bool operator==(const OperationAxis&) const = default;
};

/// None for an operation that has no rule here, such as a loop.
std::vector<OperationAxis> axes_of(const LazyNode& node);

inline bool is_named(const LazyNode& node, std::string_view name) {
  return node.form.name() == name;
}

/// Of the node's value, or of a compound's first result.
IntArrayRef result_shape(const LazyNode& node);

/// How many of the node's operands are not captures of its regions.
size_t own_operand_count(const LazyNode& node);

}  // namespace firesteel::detail::xla
