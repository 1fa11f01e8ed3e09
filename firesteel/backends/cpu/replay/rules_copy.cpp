#include <algorithm>

#include "firesteel/backends/cpu/replay/formula_call.h"

namespace firesteel::detail::cpu {
namespace {

using Axis = Copy::Axis;

// In the target's order, with neighbours joined where both tensors allow it.
std::vector<Axis> joined_axes(const at::Tensor& from, const at::Tensor& to) {
  std::vector<Axis> axes;
  for (int64_t i = 0; i < to.dim(); ++i) {
    if (to.size(i) > 1) axes.push_back({to.size(i), from.stride(i), to.stride(i)});
  }
  std::ranges::sort(axes, std::greater(), &Axis::to_stride);
  std::vector<Axis> joined;
  for (const Axis& axis : axes) {
    if (!joined.empty() && joined.back().from_stride == axis.size * axis.from_stride &&
        joined.back().to_stride == axis.size * axis.to_stride) {
      joined.back() = {joined.back().size * axis.size, axis.from_stride, axis.to_stride};
    } else {
      joined.push_back(axis);
    }
  }
  return joined;
}

/// Copies in a loop, where that fuses with its neighbours, unless the copy is a transposition.
bool copy_all(Lowering& lowering, const std::vector<View>& from, const std::vector<View>& to) {
  Sketch all;
  for (size_t i = 0; i < from.size(); ++i) assign_converted(all, to[i], from[i]);
  if (!all.is_fusable()) return false;
  for (size_t i = 0; i < from.size(); ++i) {
    const at::Tensor source = from[i].tensor();
    const at::Tensor target = to[i].tensor();
    const auto copy = copy_of(source, target);
    if (copy && copy->columns.from_stride > 1 && copy->rows.from_stride == 1) {
      launch_copy(lowering, *copy, source, target);
    } else {
      Sketch one;
      assign_converted(one, to[i], from[i]);
      lowering.fuse(one);
    }
  }
  return true;
}

Rule copy_from(const char* argument) {
  return [=](Lowering& lowering, const Call& call) {
    const at::Tensor from = call.tensor(argument);
    return !graph::is_constant(from) && copy_all(lowering, {from}, {call.results[0]});
  };
}

bool lower_cat(Lowering& lowering, const Call& call) {
  const View result = call.results[0];
  const int64_t axis = c10::maybe_wrap_dim(call["dim"].toInt(), result.rank());
  std::vector<View> parts;
  std::vector<View> places;
  int64_t first = 0;
  for (const at::Tensor& part : graph::tensors_in(call["tensors"])) {
    if (graph::is_constant(part)) return false;
    if (part.numel() == 0) continue;
    parts.push_back(call.name == "stack" ? View(part).unsqueezed(axis) : View(part));
    places.push_back(result.narrowed(axis, first, parts.back().sizes[axis]));
    first += parts.back().sizes[axis];
  }
  return !parts.empty() && copy_all(lowering, parts, places);
}

Rule fill_with(double value) {
  return fused_rule(
      [=](Sketch& sketch, const FormulaCall& x) { sketch.assign(x.call.results[0], value); });
}

Rule fill_from(const char* argument) {
  return fused_rule([=](Sketch& sketch, const FormulaCall& x) {
    assign_converted(sketch, x.call.results[0], x[argument]);
  });
}

/// The gradient of a slice or of one index: zeros, and the gradient in its place.
void sketch_slice_gradient(Sketch& sketch, const FormulaCall& x) {
  const View all = x.call.results[0];
  const int64_t axis = c10::maybe_wrap_dim(x.call["dim"].toInt(), all.rank());
  const bool is_slice = x.has("start");
  const View gradient = is_slice ? View(x.call.tensor("grad_output"))
                                 : View(x.call.tensor("grad_output")).unsqueezed(axis);
  int64_t first = x.call[is_slice ? "start" : "index"].toInt();
  if (first < 0) first = std::max<int64_t>(first + all.sizes[axis], 0);
  const int64_t step = is_slice ? x.call["step"].toInt() : 1;
  sketch.assign(all, 0);
  sketch.assign(all.narrowed(axis, first, gradient.sizes[axis], step), gradient);
}

void sketch_repetition(Sketch& sketch, const FormulaCall& x) {
  const std::vector<int64_t> repeats = x.call["repeats"].toIntVector();
  View in = x.call.tensor("self");
  View out = x.call.results[0];
  while (in.rank() < out.rank()) in = in.unsqueezed(0);
  for (int64_t axis = out.rank(); axis-- > 0;) {
    if (repeats[axis] == 1) continue;
    out = out.split(axis, {repeats[axis], in.sizes[axis]});
    in = in.unsqueezed(axis);
  }
  sketch.assign(out, in);
}

void sketch_padding(Sketch& sketch, const FormulaCall& x) {
  const View in = x.call.tensor("self");
  const std::vector<int64_t> pad = x.call["pad"].toIntVector();
  if (std::ranges::any_of(pad, [](int64_t size) { return size < 0; })) return;
  View inner = x.call.results[0];
  assign_converted(sketch, inner, x["value"]);
  for (int64_t i = 0, axis = in.rank() - 1; i < std::ssize(pad); i += 2, --axis) {
    inner = inner.narrowed(axis, pad[i], in.sizes[axis]);
  }
  sketch.assign(inner, in);
}

}  // namespace

std::optional<Copy> copy_of(const at::Tensor& from, const at::Tensor& to) {
  if (!is_plain_float(from) || !is_plain_float(to) || from.sizes() != to.sizes() ||
      from.is_alias_of(to)) {
    return std::nullopt;
  }
  std::vector<Axis> axes = joined_axes(from, to);
  if (axes.empty()) axes.push_back({1, 1, 1});
  if (axes.back().to_stride != 1 || axes.size() > Copy::kStackRank + 2) return std::nullopt;
  Copy copy{.columns = axes.back()};
  axes.pop_back();
  if (!axes.empty()) {
    auto rows = std::ranges::find(axes, 1, &Axis::from_stride);
    if (rows == axes.end()) --rows;
    copy.rows = *rows;
    axes.erase(rows);
  }
  std::ranges::copy(axes, std::begin(copy.stack));
  return copy;
}

void launch_copy(Lowering& lowering, const Copy& copy, const at::Tensor& from,
                 const at::Tensor& to) {
  Copy& task = lowering.launch(lowering.kernels().copy, copy);
  lowering.write(task.to, to);
  lowering.read(task.from, from);
}

void add_copy_rules(Rules& rules) {
  rules["clone"] = rules["_to_copy"] = rules["lift_fresh_copy"] = copy_from("self");
  rules["copy_"] = copy_from("src");
  rules["cat"] = rules["stack"] = lower_cat;
  rules["ones"] = rules["ones_like"] = rules["new_ones"] = fill_with(1);
  rules["zeros"] = rules["zeros_like"] = rules["new_zeros"] = rules["zero_"] = fill_with(0);
  rules["full"] = rules["full_like"] = rules["new_full"] = fill_from("fill_value");
  rules["fill_.Scalar"] = rules["fill_.Tensor"] = fill_from("value");
  rules["slice_backward"] = rules["select_backward"] = fused_rule(sketch_slice_gradient);
  rules["repeat"] = fused_rule(sketch_repetition);
  rules["constant_pad_nd"] = fused_rule(sketch_padding);
}

}  // namespace firesteel::detail::cpu
