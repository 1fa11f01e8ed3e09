#include "firesteel/backends/xla/lazy/axes.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <unordered_map>

namespace firesteel::detail::xla {
namespace {

using Axes = std::vector<OperationAxis>;

// The values of a placeholder of the node's form, by its place there.
IntArrayRef attribute_at(const LazyNode& node, int place) {
  size_t start = 0;
  for (int i = 0; i < place; ++i) start += 1 + node.words[start];
  return IntArrayRef(node.words).slice(start + 1, node.words[start]);
}

int64_t word_at(const LazyNode& node, int place, int64_t index) {
  return &attribute_at(node, place)[index] - node.words.data();
}

int64_t place_in(IntArrayRef dims, int64_t dim) {
  const auto* const found = std::ranges::find(dims, dim);
  return found == dims.end() ? kNoDim : found - dims.begin();
}

Shape dims_without(int64_t rank, IntArrayRef some, IntArrayRef more = {}) {
  Shape dims;
  for (int64_t dim = 0; dim < rank; ++dim) {
    if (place_in(some, dim) == kNoDim && place_in(more, dim) == kNoDim) dims.push_back(dim);
  }
  return dims;
}

int64_t result_rank(const LazyNode& node) { return std::ssize(result_shape(node)); }

// For an operation whose first `count` operands have the dimensions of its results.
Axes aligned_axes(const LazyNode& node, size_t count, const auto& is_untouched) {
  Axes axes;
  for (int64_t dim = 0; dim < result_rank(node); ++dim) {
    if (is_untouched(dim)) axes.push_back({Shape(count, dim), dim});
  }
  return axes;
}

// For one whose first attribute lists the dimensions that it works along.
Axes other_axes(const LazyNode& node) {
  return aligned_axes(node, own_operand_count(node),
                      [&](int64_t dim) { return place_in(attribute_at(node, 0), dim) == kNoDim; });
}

Axes elementwise_axes(const LazyNode& node) {
  Axes axes;
  for (int64_t dim = 0; dim < result_rank(node); ++dim) {
    OperationAxis& axis = axes.emplace_back(OperationAxis{{}, dim});
    for (const Lazy& operand : node.operands) {
      const int64_t own = dim + operand.rank() - result_rank(node);
      axis.operands.push_back(own >= 0 && operand.size(own) == node.type.shape[dim] ? own : kNoDim);
    }
  }
  return axes;
}

Axes bitcast_axes(const LazyNode& node) {
  return aligned_axes(node, 1, [&](int64_t dim) { return dim < node.operands[0].rank(); });
}

// Each transform is along the last dimension.
Axes fourier_axes(const LazyNode& node) {
  return aligned_axes(node, 1, [&](int64_t dim) { return dim + 1 < result_rank(node); });
}

Axes transpose_axes(const LazyNode& node) {
  Axes axes;
  for (const int64_t dim : attribute_at(node, 0)) axes.push_back({{dim}, std::ssize(axes)});
  return axes;
}

Axes broadcast_axes(const LazyNode& node) {
  Axes axes;
  for (int64_t dim = 0; dim < result_rank(node); ++dim) {
    const int64_t own = place_in(attribute_at(node, 0), dim);
    const bool is_kept = own != kNoDim && node.operands[0].size(own) == node.type.shape[dim];
    axes.push_back({{is_kept ? own : kNoDim}, dim});
  }
  return axes;
}

// Dimensions with as many elements before them. Their sizes may differ, and grow by one factor.
Axes reshape_axes(const LazyNode& node) {
  const IntArrayRef from = node.operands[0].shape();
  const IntArrayRef to = node.type.shape;
  Axes axes;
  for (int64_t i = 0; i < std::ssize(from); ++i) {
    for (int64_t j = 0; j < std::ssize(to); ++j) {
      if (from[i] > 1 && to[j] > 1 &&
          c10::multiply_integers(from.slice(0, i)) == c10::multiply_integers(to.slice(0, j))) {
        axes.push_back({{i}, j});
      }
    }
  }
  return axes;
}

Axes slice_axes(const LazyNode& node) {
  Axes axes = aligned_axes(
      node, 1, [&](int64_t dim) { return node.operands[0].size(dim) == node.type.shape[dim]; });
  const int sizes = is_named(node, "stablehlo.slice") ? 1 : 0;
  for (OperationAxis& axis : axes) axis.size_word = word_at(node, sizes, axis.result);
  return axes;
}

Axes update_axes(const LazyNode& node) {
  return aligned_axes(
      node, 2, [&](int64_t dim) { return node.operands[1].size(dim) == node.type.shape[dim]; });
}

Axes pad_axes(const LazyNode& node) {
  return aligned_axes(node, 1, [&](int64_t dim) {
    return attribute_at(node, 0)[dim] == 0 && attribute_at(node, 1)[dim] == 0 &&
           attribute_at(node, 2)[dim] == 0;
  });
}

Axes reduce_axes(const LazyNode& node) {
  const Shape kept = dims_without(node.operands[0].rank(), attribute_at(node, 0));
  Axes axes;
  for (int64_t dim = 0; dim < node.operands[0].rank(); ++dim)
    axes.push_back({Shape(own_operand_count(node) / 2, dim), place_in(kept, dim)});
  return axes;
}

Axes window_axes(const LazyNode& node) {
  const bool reduces = is_named(node, "stablehlo.reduce_window");
  const IntArrayRef padding = attribute_at(node, reduces ? 4 : 2);
  return aligned_axes(node, reduces ? own_operand_count(node) / 2 : 2, [&](int64_t dim) {
    return attribute_at(node, 0)[dim] == 1 && attribute_at(node, 1)[dim] == 1 &&
           (!reduces || attribute_at(node, 2)[dim] == 1) && padding[2 * dim] == 0 &&
           padding[2 * dim + 1] == 0;
  });
}

Axes dot_axes(const LazyNode& node) {
  const auto list = [&](int place) { return attribute_at(node, place); };
  Axes axes;
  for (size_t i = 0; i < list(0).size(); ++i)
    axes.push_back({{list(0)[i], list(1)[i]}, std::ssize(axes)});
  for (const int64_t dim : dims_without(node.operands[0].rank(), list(0), list(2)))
    axes.push_back({{dim}, std::ssize(axes)});
  for (const int64_t dim : dims_without(node.operands[1].rank(), list(1), list(3)))
    axes.push_back({{kNoDim, dim}, std::ssize(axes)});
  for (size_t i = 0; i < list(2).size(); ++i) axes.push_back({{list(2)[i], list(3)[i]}});
  return axes;
}

// For the gradient of the weights, the batch takes the place of the input's features.
Axes convolution_axes(const LazyNode& node) {
  const auto number = [&](int place) { return attribute_at(node, place)[0]; };
  const auto [feature_groups, batch_groups] = std::pair(number(13), number(14));
  Axes axes;
  if (batch_groups == 1) axes.push_back({{number(0)}, number(6)});
  if (feature_groups == 1) axes.push_back({{number(1), number(3)}});
  return axes;
}

// A gather's result and a scatter's updates are slices of a table, for which both operations have
// the same attributes. Each of these is one dimension of the slices.
struct SlicesDim {
  int64_t of_table;    // If the slices span it, or if each has its own place along it.
  int64_t of_indices;  // Unless it lies within a slice.
  int64_t own;
};

std::vector<SlicesDim> dims_of_slices(const LazyNode& node, IntArrayRef slices) {
  const auto list = [&](int place) { return attribute_at(node, place); };
  const Lazy& table = node.operands[0];
  const Shape within = dims_without(table.rank(), list(1), list(2));
  const Shape across = dims_without(node.operands[1].rank(), list(5));
  std::vector<SlicesDim> dims;
  for (size_t i = 0; i < within.size(); ++i) {
    if (table.size(within[i]) == slices[list(0)[i]] && place_in(list(4), within[i]) == kNoDim)
      dims.push_back({within[i], kNoDim, list(0)[i]});
  }
  const Shape outer = dims_without(std::ssize(slices), list(0));
  for (size_t i = 0; i < across.size(); ++i) {
    const int64_t batching = place_in(list(3), across[i]);
    dims.push_back({batching == kNoDim ? kNoDim : list(2)[batching], across[i], outer[i]});
  }
  return dims;
}

Axes gather_axes(const LazyNode& node) {
  Axes axes;
  for (const auto& [table, indices, own] : dims_of_slices(node, node.type.shape))
    axes.push_back({{table, indices}, own, indices == kNoDim ? word_at(node, 6, table) : kNoDim});
  return axes;
}

// An added update is dropped by an index of -1, provided that all of it then lies outside.
Axes scatter_axes(const LazyNode& node) {
  const IntArrayRef indexed = attribute_at(node, 4);
  const bool can_drop = c10::isSignedType(node.operands[1].dtype()) && !indexed.empty() &&
                        place_in(attribute_at(node, 1), indexed[0]) != kNoDim;
  Axes axes;
  for (const auto& [table, indices, own] : dims_of_slices(node, node.operands[2].shape())) {
    if (table != kNoDim || can_drop) axes.push_back({{table, indices, own}, table});
  }
  return axes;
}

}  // namespace

std::vector<OperationAxis> axes_of(const LazyNode& node) {
  static const auto* const rules =
      new std::unordered_map<std::string_view, Axes (*)(const LazyNode&)>{
          {"split", elementwise_axes},
          {"stablehlo.bitcast_convert", bitcast_axes},
          {"stablehlo.broadcast_in_dim", broadcast_axes},
          {"stablehlo.concatenate", other_axes},
          {"stablehlo.convolution", convolution_axes},
          {"stablehlo.dot_general", dot_axes},
          {"stablehlo.dynamic_slice", slice_axes},
          {"stablehlo.dynamic_update_slice", update_axes},
          {"stablehlo.fft", fourier_axes},
          {"stablehlo.gather", gather_axes},
          {"stablehlo.iota", elementwise_axes},
          {"stablehlo.pad", pad_axes},
          {"stablehlo.reduce", reduce_axes},
          {"stablehlo.reduce_window", window_axes},
          {"stablehlo.reshape", reshape_axes},
          {"stablehlo.reverse", other_axes},
          {"stablehlo.scatter", scatter_axes},
          {"stablehlo.select_and_scatter", window_axes},
          {"stablehlo.slice", slice_axes},
          {"stablehlo.sort", other_axes},
          {"stablehlo.transpose", transpose_axes}};
  if (node.kind == LazyNode::LazyKind::elementwise) return elementwise_axes(node);
  const auto rule = rules->find(node.form.name());
  return rule == rules->end() ? Axes() : rule->second(node);
}

IntArrayRef result_shape(const LazyNode& node) {
  return node.kind == LazyNode::LazyKind::compound ? node.payload_as<Compound>().results[0].shape
                                                   : node.type.shape;
}

size_t own_operand_count(const LazyNode& node) {
  return node.kind == LazyNode::LazyKind::compound ? node.payload_as<Compound>().operand_count
                                                   : node.operands.size();
}

}  // namespace firesteel::detail::xla
