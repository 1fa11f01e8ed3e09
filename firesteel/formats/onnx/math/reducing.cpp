#include "firesteel/formats/onnx/math/reducing.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "firesteel/formats/onnx/math/functions.h"

namespace firesteel::detail::onnx::math {
namespace {

Ints reduced_sizes(const Wire& x, const Over& over) {
  Ints sizes;
  for (int64_t axis = 0; axis < x.rank(); ++axis) {
    const auto is_axis = [&](int64_t dim) { return x.axis(dim) == axis; };
    if (std::ranges::none_of(over.dims, is_axis)) {
      sizes.push_back(x.size(axis));
    } else if (over.keeps) {
      sizes.push_back(1);
    }
  }
  return sizes;
}

}  // namespace

Over all_dims(const Wire& x, bool keeps) { return {dim_range(0, x.rank()), keeps}; }

Ints other_dims(const Wire& x, int64_t dim) {
  Ints dims = all_dims(x).dims;
  std::erase(dims, x.axis(dim));
  return dims;
}

Over dims_of(const OpCall& call) {
  const bool keeps = call.has("keepdim") && call.flag("keepdim");
  const Ints dims = call.ints("dim");
  return dims.empty() || call.self().rank() == 0 ? all_dims(call.self(), keeps) : Over{dims, keeps};
}

Wire reduce(std::string_view type, const Wire& x, const Over& over) {
  if (over.dims.empty()) return x;
  Ints axes;
  for (const int64_t dim : over.dims) axes.push_back(x.axis(dim));
  return op(type, {x, integers(axes)}, {{"keepdims", over.keeps}})
      .with_sizes(reduced_sizes(x, over));
}

Wire count_of(const Wire& x, const Over& over) {
  Wire count = integer(1);
  for (const int64_t dim : over.dims) count = size_of(x, dim) * count;
  return cast(count, x.dtype());
}

// As bytes, since ONNX Runtime does not reduce an empty tensor of bools.
Wire any(const Wire& x, const Over& over) {
  return cast(reduce("ReduceMax", cast(cast(x, at::kBool), at::kByte), over), at::kBool);
}

Wire sum(const Wire& x, const Over& over) {
  if (x.is_floating()) return reduce("ReduceSum", widen(x), over);
  if (x.dtype() != at::kLong) return reduce("ReduceSum", cast(x, at::kLong), over);
  // ONNX Runtime adds integers as doubles, which hold the sums of their halves exactly.
  constexpr int64_t kHalf = int64_t{1} << 32;
  const Wire high = x / kHalf;
  return reduce("ReduceSum", high, over) * kHalf + reduce("ReduceSum", x - high * kHalf, over);
}

// ONNX does not say what these do with NaN, and ONNX Runtime passes over most.
Wire extreme(const Wire& x, const Over& over, bool is_max) {
  const Wire found = reduce(is_max ? "ReduceMax" : "ReduceMin", widen(x), over);
  return x.is_floating() ? where(any(is_nan(x), over), kNan, found) : found;
}

Wire arg_extreme(const Wire& x, int64_t dim, bool keeps, bool is_max) {
  if (x.rank() == 0) return integer(0);
  const Over over{{dim}, keeps};
  const auto search = [&](std::string_view type, const Wire& values) {
    return op(type, {widen(values)}, {{"axis", x.axis(dim)}, {"keepdims", keeps}})
        .with_sizes(reduced_sizes(x, over));
  };
  const Wire found = search(is_max ? "ArgMax" : "ArgMin", x);
  return x.is_floating() ? where(any(is_nan(x), over), search("ArgMax", is_nan(x)), found) : found;
}

// ReduceMean may give 0 for no elements, in place of NaN.
Wire mean(const Wire& x, const Over& over) {
  const Wire count = count_of(x, over);
  const bool has_elements = count.number() && count.number()->toDouble() > 0;
  return has_elements ? reduce("ReduceMean", x, over) : sum(x, over) / count;
}

Wire norm(const Wire& x, const Over& over, double order) {
  if (order == 0) return cast(sum(cast(x, at::kBool), over), x.dtype());
  if (over.dims.empty()) return abs(x);
  if (order == 1 || order == 2) return reduce(order == 1 ? "ReduceL1" : "ReduceL2", x, over);
  if (std::isinf(order)) return maximum(extreme(abs(x), over, order > 0), 0);
  return op("Pow", {sum(op("Pow", {abs(x), order}), over), 1 / order});
}

Wire for_each_index(const Wire& count, const Wire& start, const LoopStep& step) {
  const Wire yes = constant(true, at::kBool);
  const NestedGraph body = nested({count, yes, start}, [&](const Wires& given) {
    return Wires{given[1], step(given[2], given[0])};
  });
  return op("Loop", {count, yes, start}, {{"body", body}}).with_sizes(start.sizes());
}

Wire for_each_stride(const Wire& size, const Wire& start, const LoopStep& step) {
  if (size.number()) {
    Wire state = start;
    for (auto stride = std::bit_floor(size.number()->toUInt64()); stride > 0; stride /= 2)
      state = step(state, integer(static_cast<int64_t>(stride))).with_sizes(start.sizes());
    return state;
  }
  const Wire count = sum(less_equal(powers_of_two(), size), {{0}});
  return for_each_index(count, start, [&](const Wire& state, const Wire& index) {
    return step(state, take(powers_of_two(), 0, count - 1 - index));
  });
}

}  // namespace firesteel::detail::onnx::math
