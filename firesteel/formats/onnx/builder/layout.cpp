// The part of operations.h that reads sizes and moves elements.

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <numeric>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/onnx/builder/onnx_node.h"
#include "firesteel/formats/onnx/builder/operations.h"

namespace firesteel::detail::onnx {
namespace {

using Stored = const std::vector<at::Tensor>&;

// What is known of the items of an int64 vector. It gives `kDynamic` for the others.
std::optional<Ints> known_items(const Wire& list) {
  if (const at::Tensor values = list.contents(); values.defined()) {
    const auto* first = values.const_data_ptr<int64_t>();
    return Ints(first, first + values.numel());
  }
  if (!list.has_fixed_sizes()) return {};
  const OnnxNode& node = *list.node();
  Ints items;
  if (node.type == "Shape" && node.inputs[0].has_rank() && node.attributes.empty())
    return node.inputs[0].sizes();
  if (node.type != "Concat") return Ints(list.size(0), kDynamic);
  for (const Wire& part : node.inputs) {
    const std::optional<Ints> own = known_items(part);
    if (!own) return Ints(list.size(0), kDynamic);
    items.insert(items.end(), own->begin(), own->end());
  }
  return items;
}

Wire sized_by(const Wire& x, const std::optional<Ints>& sizes) {
  return sizes ? x.with_sizes(*sizes) : x;
}

// `result` has the elements of its first input, in their order.
Wire with_same_elements(const Wire& result, const Ints& sizes) {
  return rearranged(result.with_sizes(sizes), [sizes](Stored x) { return x[0].reshape(sizes); });
}

Ints ascending_axes(Ints dims, int64_t rank) {
  for (int64_t& dim : dims) {
    if (dim < -rank || dim >= rank) refuse("a tensor of rank ", rank, " has no dim ", dim);
    if (dim < 0) dim += rank;
  }
  std::ranges::sort(dims);
  return dims;
}

std::optional<int64_t> fixed_integer(const Wire& x) {
  const std::optional<c10::Scalar> number = x.number();
  return number ? std::optional(number->toLong()) : std::nullopt;
}

Wire as_long(const WireOrNumber& x) { return cast(x.or_constant(at::kLong), at::kLong); }

}  // namespace

Ints dim_range(int64_t first, int64_t end) {
  Ints dims(std::max<int64_t>(end - first, 0));
  std::iota(dims.begin(), dims.end(), first);
  return dims;
}

Wire with_trailing_ones(const Wire& x, int64_t count) {
  return unsqueeze(x, dim_range(x.rank(), x.rank() + count));
}

Wire size_of(const Wire& x, int64_t dim) {
  if (x.has_rank() && x.rank() == 0) return integer(1);
  if (x.has_rank() && x.size(dim) != kDynamic) return integer(x.size(dim));
  return op("Gather", {op("Shape", {x}), x.has_rank() ? x.axis(dim) : dim}).with_rank(0);
}

Wire numel_of(const Wire& x) {
  if (x.has_fixed_sizes()) return integer(c10::multiply_integers(x.sizes()));
  return op("Size", {x}).with_rank(0);
}

Wire shape_of(const Wire& x) {
  if (x.has_fixed_sizes()) return integers(x.sizes());
  return op("Shape", {x}).with_sizes({x.has_rank() ? x.rank() : kDynamic});
}

Wire shape_of(const Wire& x, int64_t start, int64_t end) {
  for (int64_t* bound : {&start, &end})
    *bound = std::clamp<int64_t>(*bound < 0 ? *bound + x.rank() : *bound, 0, x.rank());
  const Ints sizes(x.sizes().begin() + start, x.sizes().begin() + std::max(start, end));
  if (std::ranges::count(sizes, kDynamic) == 0) return integers(sizes);
  if (std::ssize(sizes) == x.rank()) return shape_of(x);
  return op("Shape", {x}, {{"start", start}, {"end", end}}).with_sizes({end - start});
}

Wires sizes_of(const Wire& x) {
  Wires sizes;
  for (const int64_t dim : dim_range(0, x.rank())) sizes.push_back(size_of(x, dim));
  return sizes;
}

Wire int_list(std::initializer_list<WireOrNumber> items) {
  Wires wires;
  for (const WireOrNumber& item : items) wires.push_back(item.or_constant(at::kLong));
  return int_list(wires);
}

Wire int_list(const Wires& items) {
  Wires parts;
  for (const Wire& item : items) {
    const Wire part = item.rank() == 0 ? unsqueeze(as_long(item), {0}) : as_long(item);
    if (part.size(0) != 0) parts.push_back(part);
  }
  return parts.empty() ? integers({}) : concat(parts, 0);
}

Wire reshape(const Wire& x, const Wire& shape) {
  std::optional<Ints> sizes = known_items(shape);
  const bool is_fixed = shape.contents().defined();
  const bool may_be_empty = !is_fixed || !sizes || std::ranges::count(*sizes, 0) > 0;
  const Wire result =
      op("Reshape", {x, shape}, may_be_empty ? OnnxAttributes{{"allowzero", 1}} : OnnxAttributes());
  if (!sizes || !is_fixed || !x.has_fixed_sizes()) return sized_by(result, sizes);
  const auto open = std::ranges::find(*sizes, -1);
  if (open != sizes->end() && !may_be_empty)
    *open = c10::multiply_integers(x.sizes()) / -c10::multiply_integers(*sizes);
  return *sizes == x.sizes() ? x : with_same_elements(result, *sizes);
}

Wire flatten(const Wire& x, int64_t first, int64_t last) {
  if (x.rank() == 0) return unsqueeze(x, {0});
  first = x.axis(first);
  last = x.axis(last);
  if (first == last) return x;
  if (first == 0 && last == x.rank() - 1) return reshape(x, integers({-1}));
  Wire joined = size_of(x, first);
  for (int64_t dim = first + 1; dim <= last; ++dim) joined = joined * size_of(x, dim);
  Wire result =
      reshape(x, int_list({shape_of(x, 0, first), joined, shape_of(x, last + 1, x.rank())}));
  if (x.is_stored() || first != 1 || last != x.rank() - 1) return result;
  return op("Flatten", {x}).with_sizes(result.sizes());
}

Wire unsqueeze(const Wire& x, const Ints& dims) {
  if (dims.empty()) return x;
  if (!x.has_rank()) return op("Unsqueeze", {x, integers(dims)});
  const Ints axes = ascending_axes(dims, x.rank() + std::ssize(dims));
  Ints sizes = x.sizes();
  for (const int64_t axis : axes) sizes.insert(sizes.begin() + axis, 1);
  return with_same_elements(op("Unsqueeze", {x, integers(axes)}), sizes);
}

Wire squeeze(const Wire& x, const Ints& dims) {
  if (dims.empty()) return x;
  if (!x.has_rank()) return op("Squeeze", {x, integers(dims)});
  const Ints axes = ascending_axes(dims, x.rank());
  Ints sizes = x.sizes();
  for (size_t i = axes.size(); i-- > 0;) sizes.erase(sizes.begin() + axes[i]);
  return with_same_elements(op("Squeeze", {x, integers(axes)}), sizes);
}

Wire permute(const Wire& x, const Ints& dims) {
  Wire ranked = x.with_rank(std::ssize(dims));
  Ints order;
  Ints sizes;
  for (const int64_t dim : dims) {
    order.push_back(ranked.axis(dim));
    sizes.push_back(ranked.size(dim));
  }
  if (std::ranges::is_sorted(order)) return ranked;
  if (const OnnxNode& before = *x.node();
      before.type == "Transpose" && !before.attributes.empty()) {
    for (int64_t& axis : order) axis = std::get<Ints>(before.attributes[0].content)[axis];
    return permute(before.inputs[0], order).with_sizes(sizes);
  }
  return rearranged(op("Transpose", {x}, {{"perm", order}}).with_sizes(sizes),
                    [order](Stored values) { return values[0].permute(order); });
}

Wire transpose(const Wire& x, int64_t a, int64_t b) {
  if (x.rank() == 0) return x;
  Ints order = dim_range(0, x.rank());
  std::swap(order[x.axis(a)], order[x.axis(b)]);
  return permute(x, order);
}

Wire move_dim(const Wire& x, int64_t from, int64_t to) {
  if (x.rank() == 0) return x;
  Ints order = dim_range(0, x.rank());
  order.erase(order.begin() + x.axis(from));
  order.insert(order.begin() + x.axis(to), x.axis(from));
  return permute(x, order);
}

Wire slice(const Wire& x, int64_t dim, const WireOrNumber& start, const WireOrNumber& end,
           const WireOrNumber& step) {
  const int64_t axis = x.axis(dim);
  const std::optional<int64_t> first = fixed_integer(as_long(start));
  const std::optional<int64_t> last = fixed_integer(as_long(end));
  const std::optional<int64_t> stride = fixed_integer(as_long(step));
  if (first == 0 && last == kToEnd && stride == 1) return x;
  const Wire result =
      op("Slice", {x, int_list({start}), int_list({end}), integers({axis}), int_list({step})});
  Ints sizes = x.sizes();
  const int64_t size = std::exchange(sizes[axis], kDynamic);
  if (size == kDynamic || !first || !last || !stride) return result.with_sizes(sizes);
  const auto within = [size](int64_t at) {
    return std::clamp<int64_t>(at < 0 ? at + size : at, 0, size);
  };
  const int64_t span = within(*last) - within(*first);
  sizes[axis] = span <= 0 ? 0 : (span - 1) / *stride + 1;
  if (sizes[axis] == size) return x;
  return rearranged(result.with_sizes(sizes),
                    [=](Stored values) { return values[0].slice(axis, first, last, *stride); });
}

Wire select(const Wire& x, int64_t dim, const WireOrNumber& index) {
  const Wire result = take(x, dim, as_long(index).with_rank(0));
  return rearranged(result, [dim](Stored v) { return v[0].select(dim, v[1].item().toLong()); });
}

Wire take(const Wire& x, int64_t dim, const Wire& indices) {
  if (!x.has_rank() || !indices.has_rank()) return op("Gather", {x, indices}, {{"axis", dim}});
  Ints sizes = x.sizes();
  sizes.insert(sizes.erase(sizes.begin() + x.axis(dim)), indices.sizes().begin(),
               indices.sizes().end());
  return op("Gather", {x, indices}, {{"axis", x.axis(dim)}}).with_sizes(sizes);
}

Wire flip(const Wire& x, const Ints& dims) {
  if (dims.empty() || x.rank() == 0) return x;
  const Wire backwards = integers(Ints(dims.size(), -1));
  const Wire ends = integers(Ints(dims.size(), -kToEnd));
  const Wire axes = integers(ascending_axes(dims, x.rank()));
  return rearranged(op("Slice", {x, backwards, ends, axes, backwards}).with_sizes(x.sizes()),
                    [dims](Stored values) { return values[0].flip(dims); });
}

Wire concat(const Wires& parts, int64_t dim) {
  if (parts.size() == 1) return parts[0];
  const auto ranked = std::ranges::find_if(parts, &Wire::has_rank);
  if (ranked == parts.end()) return op_results("Concat", parts, 1, {{"axis", dim}})[0];
  const int64_t axis = ranked->axis(dim);
  Ints sizes = ranked->sizes();
  sizes[axis] = 0;
  for (const Wire& part : parts) {
    const int64_t own = part.has_rank() ? part.size(axis) : kDynamic;
    sizes[axis] = own == kDynamic || sizes[axis] == kDynamic ? kDynamic : sizes[axis] + own;
  }
  return rearranged(op_results("Concat", parts, 1, {{"axis", axis}})[0].with_sizes(sizes),
                    [axis](Stored values) { return at::cat(values, axis); });
}

Wire expand(const Wire& x, const Wire& shape) {
  // ONNX Runtime has no Expand for this dtype.
  if (x.dtype() == at::kBFloat16) return cast(expand(cast(x, at::kFloat), shape), x.dtype());
  Wire result = op("Expand", {x, shape});
  const std::optional<Ints> wanted = known_items(shape);
  if (!wanted || !x.has_rank()) return result;
  const Ints sizes = op("Add", {x, placeholder(x.dtype(), wanted)}).sizes();
  const bool is_same = sizes == x.sizes() && shape.contents().defined();
  if (is_same) return x;
  return folded(result.with_sizes(sizes), [&](Stored values) { return values[0].expand(sizes); });
}

Wire full(const Wire& shape, const WireOrNumber& value, ScalarType dtype) {
  const Wire number = cast(value.or_constant(dtype), dtype);
  Wire expanded = expand(number, shape);
  if (!number.number() || expanded.is_stored() || dtype == at::kBFloat16) return expanded;
  return sized_by(op("ConstantOfShape", {shape}, {{"value", number.contents().reshape({1})}}),
                  known_items(shape));
}

Wire iota(const WireOrNumber& count) {
  const Wire end = as_long(count);
  const std::optional<int64_t> fixed = fixed_integer(end);
  const int64_t size = fixed ? std::max<int64_t>(*fixed, 0) : kDynamic;
  return folded(op("Range", {0, end, 1}).with_sizes({size}),
                [size](Stored) { return at::arange(size, at::kLong); });
}

// An index out of range is the one failure that every runtime has, and none may optimize away.
Wire guarded(const Wire& x, const Wire& holds, std::string message) {
  if (const std::optional<c10::Scalar> known = holds.number(); known && known->toBool()) return x;
  const Wire index = cast(logical_not(holds), at::kLong).with_rank(0);
  return named(take(unsqueeze(x, {0}), 0, index), std::move(message));
}

}  // namespace firesteel::detail::onnx
