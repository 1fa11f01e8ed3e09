#pragma once

#include <array>
#include <unordered_map>

#include "firesteel/backends/xla/lazy/axes.h"

/// XLA's partitioner can split rows unevenly, but gathers them where a reshape merges them with the
/// next dimension. So a program is written for the next even number of rows. The added ones hold
/// anything, and are made neutral where rows are combined. An operation with no axis along the rows
/// gets its operands without them, so the choice of axes changes the cost and never the result.
namespace firesteel::detail::xla {

/// The next multiple of `parts`.
inline int64_t even_rows(int64_t rows, int64_t parts) { return (rows + parts - 1) / parts * parts; }

/// Along `axis`, an operation is written with `padded` elements for every `rows`.
struct RowPadding {
  OperationAxis axis;
  int64_t rows = 1;
  int64_t padded = 1;
  /// Whether zeros are to be written over the added rows of its result.
  bool clears_result = false;
  /// For a product that sums over the rows, which operands have such zeros already.
  std::array<bool, 2> is_cleared{};

  /// `type`, with the dimension `dim` grown, if that is one.
  LazyType grow(LazyType type, int64_t dim) const {
    if (dim != kNoDim) type.shape[dim] = type.shape[dim] / rows * padded;
    return type;
  }
};

using RowPaddings = std::unordered_map<const LazyNode*, RowPadding>;

/// Whether the node gives each of its operands back as a result.
inline bool is_barrier(const LazyNode& node) {
  return node.kind == LazyNode::LazyKind::compound &&
         is_named(node, "stablehlo.optimization_barrier");
}

/// Follows uneven rows through `nodes` in both directions, from where they are split. `arguments`
/// are those of a function, each of which is split as the value that it stands for.
RowPaddings plan_row_padding(c10::ArrayRef<const LazyNode*> nodes, LazyList arguments = {});

}  // namespace firesteel::detail::xla
