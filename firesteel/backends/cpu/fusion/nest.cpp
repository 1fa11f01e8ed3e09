#include "firesteel/backends/cpu/fusion/nest.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace firesteel::detail::cpu {
namespace {

using NewAxes = c10::SmallVector<Nest::NewAxis, kLoopAxes>;

bool is_same_step(const Nest::Step& a, const Nest::Step& b) {
  const auto bits = [](const Nest::Step& it) { return std::bit_cast<uint32_t>(*it.number); };
  if (a.number || b.number) return a.number && b.number && bits(a) == bits(b);
  return a.input == b.input && a.operation == b.operation && a.operands == b.operands;
}

// Cuts the axes of two nests of one size into the same parts, each in the order of its view.
std::optional<std::pair<NewAxes, NewAxes>> common_axes(const View& a, const View& b) {
  const c10::DimVector order_a = axes_by_stride(a);
  const c10::DimVector order_b = axes_by_stride(b);
  std::pair<NewAxes, NewAxes> axes;
  int64_t done_a = 1;
  int64_t done_b = 1;
  for (size_t i = 0, j = 0; i < order_a.size();) {
    const int64_t left_a = a.sizes[order_a[i]] / done_a;
    const int64_t left_b = b.sizes[order_b[j]] / done_b;
    const int64_t size = std::min(left_a, left_b);
    if (std::max(left_a, left_b) % size != 0 || axes.first.size() == kLoopAxes) return std::nullopt;
    axes.first.push_back({order_a[i], size, done_a});
    axes.second.push_back({order_b[j], size, done_b});
    done_a = size == left_a ? (++i, 1) : done_a * size;
    done_b = size == left_b ? (++j, 1) : done_b * size;
  }
  return axes;
}

// A view of each that lie in one buffer. An output of `earlier` is preferred, since `later` must
// read that in the order in which it is written.
std::pair<const View*, const View*> shared_views(const Nest& earlier, const Nest& later) {
  std::pair<const View*, const View*> found;
  Nest::for_each_view(earlier, [&](const View& own) {
    Nest::for_each_view(later, [&](const View& other) {
      if (own.buffer() == other.buffer() && own.is_whole() && other.is_whole()) {
        found = {&own, &other};
      }
    });
  });
  return found;
}

bool is_within_limits(const Nest& nest) {
  const auto constants = std::ranges::count_if(nest.steps, [](auto& it) { return !!it.number; });
  // An output may need an instruction that copies it.
  return nest.inputs.size() + nest.outputs.size() <= FusedLoop::kMostTensors &&
         nest.steps.size() + nest.outputs.size() <= FusedLoop::kMostInstructions &&
         constants <= FusedLoop::kMostConstants;
}

}  // namespace

c10::DimVector axes_by_stride(const View& view) {
  c10::DimVector order(view.sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t axis) { return std::pair(view.strides[axis], -axis); });
  return order;
}

Nest::Nest(const Assignment& assignment) {
  const int step = add_term(assignment.value, assignment.sizes);
  outputs.push_back(
      {assignment.out.expanded(assignment.sizes), step, assignment.fold, assignment.scale});
  NewAxes axes;
  for (int64_t i = 0; i < std::ssize(assignment.sizes); ++i) {
    if (assignment.sizes[i] > 1) axes.push_back({i, assignment.sizes[i]});
  }
  set_axes(axes);
  TORCH_INTERNAL_ASSERT(is_within_limits(*this));
}

int Nest::add_step(const Step& step) {
  const auto found = std::ranges::find_if(steps, [&](auto& it) { return is_same_step(it, step); });
  if (found != steps.end()) return found - steps.begin();
  steps.push_back(step);
  return std::ssize(steps) - 1;
}

int Nest::add_input(const View& view) {
  const int index = std::ranges::find(inputs, view) - inputs.begin();
  if (index == std::ssize(inputs)) inputs.push_back(view);
  return add_step({.input = index});
}

int Nest::add_term(const Term& term, c10::IntArrayRef all_sizes) {
  if (term->view) return add_input(term->view->expanded(all_sizes));
  Step step{.number = term->number, .operation = term->operation};
  for (const Term& operand : term->operands) step.operands.push_back(add_term(operand, all_sizes));
  return add_step(step);
}

void Nest::set_axes(c10::ArrayRef<NewAxis> axes) {
  sizes.clear();
  for (const NewAxis& axis : axes) sizes.push_back(axis.size);
  for_each_view(*this, [&](View& view) {
    c10::DimVector strides;
    for (const NewAxis& axis : axes) strides.push_back(view.strides[axis.old] * axis.factor);
    view.sizes = sizes;
    view.strides = std::move(strides);
  });
}

bool Nest::absorb(const Nest& later) {
  if (c10::multiply_integers(sizes) != c10::multiply_integers(later.sizes)) return false;
  std::optional<std::pair<NewAxes, NewAxes>> axes = std::pair<NewAxes, NewAxes>();
  if (!sizes.empty()) {
    const auto [own, other] = shared_views(*this, later);
    axes = own != nullptr ? common_axes(*own, *other) : std::nullopt;
    if (!axes) return false;
  }
  Nest joined = *this;
  Nest aligned = later;
  joined.set_axes(axes->first);
  aligned.set_axes(axes->second);
  if (!joined.append(aligned) || !is_within_limits(joined)) return false;
  *this = std::move(joined);
  return true;
}

bool Nest::append(const Nest& later) {
  std::vector<int> renamed;
  for (Step step : later.steps) {
    if (step.input < 0) {
      for (int& operand : step.operands) operand = renamed[operand];
      renamed.push_back(add_step(step));
      continue;
    }
    const View& read = later.inputs[step.input];
    const auto writer =
        std::ranges::find_if(outputs, [&](const Output& it) { return !are_apart(it.view, read); });
    if (writer != outputs.end() && (writer->view != read || writer->fold != Fold::none))
      return false;
    renamed.push_back(writer != outputs.end() ? writer->step : add_input(read));
  }
  for (Output output : later.outputs) {
    bool is_safe = true;
    for_each_view(*this, [&](const View& view) {
      is_safe &= are_apart(view, output.view) || (view == output.view && output.fold == Fold::none);
    });
    if (!is_safe) return false;
    std::erase_if(outputs, [&](const Output& earlier) { return earlier.view == output.view; });
    output.step = renamed[output.step];
    outputs.push_back(std::move(output));
  }
  return true;
}

void Nest::keep_only(const std::unordered_set<BufferId>& needed) {
  std::erase_if(outputs, [&](const Output& it) { return !needed.contains(it.view.buffer()); });
  std::vector<bool> is_used(steps.size());
  for (const Output& output : outputs) is_used[output.step] = true;
  for (size_t i = steps.size(); i-- > 0;) {
    for (const int operand : steps[i].operands) is_used[operand] = is_used[operand] || is_used[i];
  }
  const std::vector<Step> old_steps = std::exchange(steps, {});
  const std::vector<View> old_inputs = std::exchange(inputs, {});
  std::vector<int> renamed(old_steps.size());
  for (size_t i = 0; i < old_steps.size(); ++i) {
    if (!is_used[i]) continue;
    Step step = old_steps[i];
    for (int& operand : step.operands) operand = renamed[operand];
    renamed[i] = step.input < 0 ? add_step(step) : add_input(old_inputs[step.input]);
  }
  for (Output& output : outputs) output.step = renamed[output.step];
}

}  // namespace firesteel::detail::cpu
