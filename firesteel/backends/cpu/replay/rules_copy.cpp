#include <algorithm>

#include "firesteel/backends/cpu/replay/lowering.h"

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

bool copy_all(Lowering& lowering, at::TensorList from, at::TensorList to) {
  std::vector<Copy> copies;
  for (size_t i = 0; i < from.size(); ++i) {
    const auto copy = copy_of(from[i], to[i]);
    if (!copy) return false;
    copies.push_back(*copy);
  }
  for (size_t i = 0; i < from.size(); ++i) launch_copy(lowering, copies[i], from[i], to[i]);
  return true;
}

Rule copy_from(const char* argument) {
  return [=](Lowering& lowering, const Call& call) {
    return copy_all(lowering, call.tensor(argument), call.results[0]);
  };
}

bool lower_cat(Lowering& lowering, const Call& call) {
  const std::vector<at::Tensor> parts = graph::tensors_in(call["tensors"]);
  if (!std::ranges::all_of(parts, is_plain_float)) return false;
  const int64_t axis = call["dim"].toInt();
  const at::Tensor result = call.results[0].detach();
  if (call.name == "stack") return copy_all(lowering, parts, result.unbind(axis));
  std::vector<int64_t> sizes(parts.size());
  std::ranges::transform(parts, sizes.begin(), [&](const auto& part) { return part.size(axis); });
  return copy_all(lowering, parts, result.split_with_sizes(sizes, axis));
}

struct Fill {
  int64_t size;
  float value;
  float* out;
};

// LibTorch's threads are worth their cost for a large one.
Rule fill_with(float value) {
  return [=](Lowering& lowering, const Call& call) {
    const at::Tensor& result = call.results[0];
    if (!are_alike(result, result) || result.numel() > 1 << 15) return false;
    Fill& fill = lowering.launch<Fill>(
        [](const Fill& task) { std::fill_n(task.out, task.size, task.value); },
        {result.numel(), value});
    lowering.write(fill.out, result);
    return true;
  };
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
  rules["clone"] = copy_from("self");
  rules["copy_"] = copy_from("src");
  rules["cat"] = rules["stack"] = lower_cat;
  rules["ones_like"] = fill_with(1);
  rules["zeros"] = rules["zeros_like"] = rules["new_zeros"] = rules["zero_"] = fill_with(0);
}

}  // namespace firesteel::detail::cpu
