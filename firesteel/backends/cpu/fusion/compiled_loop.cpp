#include "firesteel/backends/cpu/fusion/compiled_loop.h"

#include <algorithm>
#include <numeric>
#include <ranges>

namespace firesteel::detail::cpu {
namespace {

using Route = LoopTensor::Route;

// The order is that of the tensor whose innermost axis most others share.
void order_axes(Nest& nest) {
  if (nest.sizes.empty()) return;
  const View* leader = &nest.outputs[0].view;
  int best = -1;
  Nest::for_each_view(nest, [&](const View& view) {
    if (!view.is_whole()) return;
    const int64_t inner = axes_by_stride(view)[0];
    int votes = 0;
    Nest::for_each_view(nest, [&](const View& other) {
      votes += other.is_whole() && other.strides[inner] == 1 ? 1 : 0;
    });
    if (votes >= best) std::tie(best, leader) = std::pair(votes, &view);
  });
  c10::SmallVector<Nest::NewAxis, kLoopAxes> axes;
  for (const int64_t axis : axes_by_stride(*leader)) {
    bool continues = !axes.empty();
    Nest::for_each_view(nest, [&](const View& view) {
      continues =
          continues && view.strides[axis] == view.strides[axes.back().old] * axes.back().size;
    });
    if (continues) {
      axes.back().size *= nest.sizes[axis];
    } else {
      axes.push_back({axis, nest.sizes[axis]});
    }
  }
  nest.set_axes(axes);
}

bool is_instruction(const Nest::Step& step) { return !step.operands.empty(); }

// Each output then takes its values from a tile that no store of the loop can change. Only a fold
// may read an input itself.
void copy_plain_outputs(Nest& nest) {
  for (Nest::Output& output : nest.outputs) {
    const Nest::Step& step = nest.steps[output.step];
    if (is_instruction(step) ||
        (output.fold != Fold::none && step.input >= 0 && nest.inputs[step.input].is_whole())) {
      continue;
    }
    nest.steps.push_back({.operands = {output.step}});
    output.step = std::ssize(nest.steps) - 1;
  }
}

// For each step, the last step that reads it. An output is read after all steps.
std::vector<int> last_reads_of(const Nest& nest) {
  std::vector<int> last(nest.steps.size());
  for (int i = 0; i < std::ssize(nest.steps); ++i) {
    for (const int operand : nest.steps[i].operands) last[operand] = i;
  }
  for (const Nest::Output& output : nest.outputs) last[output.step] = std::ssize(nest.steps);
  return last;
}

int step_of_input(const Nest& nest, int input) {
  return std::ranges::find(nest.steps, input, &Nest::Step::input) - nest.steps.begin();
}

// The most tiles that are in use at once, which should fit in the first-level cache together.
int64_t tiles_in_use(const Nest& nest) {
  const std::vector<int> last = last_reads_of(nest);
  int64_t most = 0;
  for (int i = 0; i < std::ssize(last); ++i) {
    int64_t live = 0;
    for (int j = 0; j <= i; ++j) live += is_instruction(nest.steps[j]) && last[j] >= i ? 1 : 0;
    most = std::max(most, live);
  }
  return most + std::ssize(nest.inputs);
}

int64_t cycles_of(const Nest& nest) {
  int64_t cycles = 2 * (nest.inputs.size() + nest.outputs.size());
  for (const Nest::Step& step : nest.steps) {
    if (is_instruction(step)) cycles += step.operation < Operation::divide ? 1 : 12;
  }
  return cycles;
}

}  // namespace

CompiledLoop::CompiledLoop(Nest nest) {
  order_axes(nest);
  copy_plain_outputs(nest);
  std::ranges::stable_partition(nest.outputs, [](auto& it) { return it.fold != Fold::none; });
  constexpr int64_t kCacheFloats = 8192;
  choose_tile(nest, std::clamp<int64_t>(kCacheFloats / tiles_in_use(nest) / 64 * 64, 128,
                                        FusedLoop::kLargestTile));
  Nest::for_each_view(nest, [&](const View& view) { tensors_.push_back(tensor_of(view)); });
  assign_slots(nest);
  spread_fetches();
  task_.cycles = cycles_of(nest);
  task_.constant_count = std::ssize(constants_);
  task_.instruction_count = std::ssize(instructions_);
  task_.input_count = std::ssize(nest.inputs);
  task_.tensor_count = std::ssize(tensors_);
  task_.constants = constants_.data();
  task_.instructions = instructions_.data();
  task_.tensors = tensors_.data();
  const int64_t tile = task_.tile[0] * task_.tile[1] * task_.tile[2];
  TORCH_INTERNAL_ASSERT(task_.registers * (tile + 2 * FusedLoop::kPadding) <=
                        FusedLoop::kRegisterFloats);
}

void CompiledLoop::choose_tile(const Nest& nest, int64_t elements) {
  task_.axes = std::max<int>(3, nest.sizes.size());
  std::ranges::fill(task_.sizes, 1);
  std::ranges::copy(nest.sizes, std::begin(task_.sizes));
  std::ranges::fill(task_.tile, 1);
  // A row of this length pays for a tile's bookkeeping, and needs no copy of what is broadcast.
  constexpr int64_t kLongRow = 256;
  for (int i = 0; i < 3; ++i) {
    const int64_t size = task_.sizes[i];
    if (size > elements) {
      // Even parts, of whole vectors if they can be.
      const int64_t inner = task_.tile[0] * task_.tile[1];
      const int64_t filling = 16 / std::gcd<int64_t>(inner, 16);
      const int64_t grain = filling <= elements ? filling : 1;
      const int64_t most = elements / grain * grain;
      const int64_t parts = (size + most - 1) / most;
      task_.tile[i] = ((size + parts - 1) / parts + grain - 1) / grain * grain;
      return;
    }
    task_.tile[i] = size;
    if (i == 0 && size >= kLongRow) return;
    elements /= size;
  }
}

LoopTensor CompiledLoop::tensor_of(const View& view) const {
  LoopTensor tensor{.is_bool = view.is_bool()};
  std::ranges::copy(view.strides, std::begin(tensor.strides));
  bool is_contiguous = !tensor.is_bool;
  bool is_uniform = !tensor.is_bool;
  for (int64_t i = 0, inner = 1; i < 3; inner *= task_.tile[i++]) {
    if (task_.tile[i] == 1) continue;
    is_contiguous = is_contiguous && tensor.strides[i] == inner;
    is_uniform = is_uniform && tensor.strides[i] == 0;
  }
  tensor.route = is_contiguous ? Route::in_place : is_uniform ? Route::uniform : Route::copied;
  return tensor;
}

void CompiledLoop::assign_slots(const Nest& nest) {
  const int steps = std::ssize(nest.steps);
  std::vector<int> last = last_reads_of(nest);
  // For each step, the tensor in whose memory its tile lies.
  std::vector<LoopTensor*> homes(steps);
  for (int i = 0; i < std::ssize(nest.inputs); ++i) {
    const int step = step_of_input(nest, i);
    if (tensors_[i].route == Route::in_place) homes[step] = &tensors_[i];
    if (homes[step] == nullptr) last[step] = -1;  // Its tile is read before the first step.
  }
  for (size_t i = 0; i < nest.outputs.size(); ++i) {
    const Nest::Output& output = nest.outputs[i];
    LoopTensor& tensor = tensors_[nest.inputs.size() + i];
    tensor.fold = output.fold;
    tensor.scale = output.scale;
    tensor.size = 1;
    for (int64_t axis = 0; axis < output.view.rank(); ++axis) {
      tensor.size += (output.view.sizes[axis] - 1) * output.view.strides[axis];
    }
    const int input = std::ranges::find(nest.inputs, output.view) - nest.inputs.begin();
    const bool is_still_read =
        input < std::ssize(nest.inputs) && last[step_of_input(nest, input)] > output.step;
    if (tensor.route == Route::in_place && output.fold == Fold::none && !is_still_read &&
        homes[output.step] == nullptr) {
      homes[output.step] = &tensor;
    } else {
      tensor.route = Route::copied;
    }
  }

  const auto is_uniform = [&](const Nest::Step& step) {
    return step.input >= 0 && tensors_[step.input].route == Route::uniform;
  };
  std::vector<int> slots(steps, -1);
  std::vector<int> spare;
  for (int i = 0; i < steps; ++i) {
    const Nest::Step& step = nest.steps[i];
    for (const int operand : step.operands) {
      const bool is_spent = last[operand] == i && is_instruction(nest.steps[operand]);
      if (is_spent && slots[operand] >= 0 && std::ranges::count(spare, slots[operand]) == 0) {
        spare.push_back(slots[operand]);
      }
    }
    if (homes[i] != nullptr || step.number || is_uniform(step)) continue;
    const bool reuses = is_instruction(step) && !spare.empty();
    slots[i] = reuses ? spare.back() : task_.registers++;
    if (reuses) spare.pop_back();
  }
  int next = task_.registers;
  for (int i = 0; i < steps; ++i) {
    if (!nest.steps[i].number) continue;
    slots[i] = next++;
    constants_.push_back(*nest.steps[i].number);
  }
  for (int i = 0; i < steps; ++i) slots[i] = is_uniform(nest.steps[i]) ? next++ : slots[i];
  task_.uniforms = next - task_.registers;
  for (int i = 0; i < steps; ++i) {
    const Nest::Step& step = nest.steps[i];
    if (homes[i] != nullptr) slots[i] = next++;
    if (step.input >= 0) tensors_[step.input].slot = slots[i];
    if (!is_instruction(step)) continue;
    const auto slot = [&](size_t operand) -> uint8_t {
      return slots[step.operands[operand < step.operands.size() ? operand : 0]];
    };
    instructions_.push_back({step.operation, static_cast<uint8_t>(slots[i]), slot(0), slot(1),
                             slot(2), static_cast<uint8_t>(slots[i])});
  }
  for (size_t i = 0; i < nest.outputs.size(); ++i) {
    tensors_[nest.inputs.size() + i].slot = slots[nest.outputs[i].step];
  }
  find_operands(nest, last);
}

// An instruction that only computes leaves the memory idle, and so the dearest fetch first.
void CompiledLoop::spread_fetches() {
  std::vector<Instruction*> order;
  for (Instruction& instruction : std::views::reverse(instructions_)) order.push_back(&instruction);
  std::ranges::stable_partition(order, [](auto* it) { return it->operation > Operation::divide; });
  auto next = order.begin();
  for (const LoopTensor& tensor : tensors_) {
    if (tensor.route == Route::in_place && next != order.end()) (*next++)->ahead = tensor.slot;
  }
}

void CompiledLoop::find_operands(const Nest& nest, const std::vector<int>& last_reads) {
  for (size_t i = 0; i < nest.inputs.size(); ++i) {
    operands_.push_back({nest.inputs[i].tensor(), false, static_cast<void*>(&tensors_[i].data)});
  }
  const auto is_alone = [&](const View& view) {
    int views = 0;
    Nest::for_each_view(nest,
                        [&](const View& it) { views += it.buffer() == view.buffer() ? 1 : 0; });
    return views == 1 && view.is_whole() && !view.is_bool();
  };
  for (const Nest::Output& output : nest.outputs) {
    LoopTensor& tensor = tensors_[operands_.size()];
    KernelOperand& operand = operands_.emplace_back(
        KernelOperand{output.view.tensor(), true, static_cast<void*>(&tensor.data)});
    for (int i = 0; is_alone(output.view) && i < std::ssize(nest.inputs); ++i) {
      const View& input = nest.inputs[i];
      const bool is_read_by_then =
          tensor.route == Route::copied || last_reads[step_of_input(nest, i)] <= output.step;
      if (is_read_by_then && is_alone(input) && input.strides == output.view.strides) {
        operand.overwrites.push_back(input.buffer());
      }
    }
  }
}

}  // namespace firesteel::detail::cpu
