// Elementwise operations, alone and in fused loops.

#include <algorithm>
#include <cmath>

#include "tests/arm/trial.h"

namespace firesteel::detail::cpu {
namespace {

using Route = LoopTensor::Route;

float* with_extremes(Trial& trial, int64_t size) {
  constexpr float kExtremes[] = {0, 0.5F, 2.5F, 1e-30F, 30, 100, 1e4F, 1e30F, INFINITY, NAN};
  float* const data = trial.floats(size);
  for (int64_t i = 0; i < size; ++i) {
    const float extreme = kExtremes[trial.between(0, std::size(kExtremes) - 1)];
    data[i] = trial.between(0, 3) == 0 ? std::copysign(extreme, data[i]) : 4 * data[i];
  }
  return data;
}

void try_map(Trial& trial) {
  const int64_t size = trial.size(100);
  const float* const a = with_extremes(trial, size);
  const float* const b = with_extremes(trial, size);
  for (int i = 0; i <= static_cast<int>(Operation::gelu_tanh_backward); ++i) {
    const auto operation = static_cast<Operation>(i);
    if (operation == Operation::multiply_add || operation == Operation::select) continue;
    trial.run(&Kernels::map, {operation, size, trial.floats(size), a, b});
  }
}

/// A tensor that runs along some of the three axes, and is broadcast or folded along the others.
LoopTensor tensor_in(Trial& trial, const FusedLoop& loop, uint8_t slot, bool is_whole,
                     bool is_bool) {
  LoopTensor tensor{.route = Route::copied, .is_bool = is_bool, .slot = slot, .size = 1};
  const bool is_turned = trial.flip();
  for (const int axis : {is_turned ? 1 : 0, is_turned ? 0 : 1, 2}) {
    if (!is_whole && trial.flip()) continue;
    tensor.strides[axis] = tensor.size;
    tensor.size *= loop.sizes[axis];
  }
  tensor.data = is_bool ? static_cast<void*>(trial.array<uint8_t>(tensor.size, 0, 1))
                        : trial.floats(tensor.size);
  return tensor;
}

// y = mask ? tanh(x w + number) : 1.5, which is stored, folded and compared with w.
void try_loop(Trial& trial) {
  enum Slot : uint8_t { kW, kMask, kSum, kTanh, kY, kIsLess, kConstant, kNumber, kX, kOut };
  FusedLoop loop{.axes = 3, .sizes = {trial.size(70), trial.size(20), trial.size(6)}, .cycles = 20};
  const bool has_planes =
      trial.flip() && loop.sizes[0] * loop.sizes[1] <= FusedLoop::kLargestTile / 2;
  loop.tile[0] = loop.sizes[0];
  loop.tile[1] = has_planes ? loop.sizes[1] : std::min(loop.sizes[1], trial.size(9));
  loop.tile[2] = has_planes ? std::min<int64_t>(loop.sizes[2], 2) : 1;

  const auto in_place = [&](uint8_t slot) {
    const int64_t plane = loop.sizes[0] * loop.sizes[1];
    return LoopTensor{trial.floats(plane * loop.sizes[2]),
                      {1, loop.sizes[0], plane},
                      Route::in_place,
                      false,
                      slot};
  };
  LoopTensor folded = tensor_in(trial, loop, kY, false, false);
  folded.fold = static_cast<Fold>(trial.between(1, 3));
  folded.scale = folded.fold == Fold::sum ? 0.5 : 1;
  const LoopTensor tensors[] = {in_place(kX),
                                tensor_in(trial, loop, kW, false, false),
                                tensor_in(trial, loop, kMask, false, true),
                                {trial.floats(1), {}, Route::uniform, false, kNumber},
                                folded,
                                tensor_in(trial, loop, kTanh, true, false),
                                tensor_in(trial, loop, kIsLess, true, true),
                                in_place(kOut)};
  const Instruction instructions[] = {{Operation::multiply_add, kSum, kX, kW, kNumber, kX},
                                      {Operation::tanh, kTanh, kSum, kSum, kSum, kTanh},
                                      {Operation::select, kY, kMask, kTanh, kConstant, kY},
                                      {Operation::less, kIsLess, kX, kW, kW, kIsLess},
                                      {Operation::copy, kOut, kY, kY, kY, kOut}};
  const float constant = 1.5F;
  loop.registers = kConstant;
  loop.uniforms = 2;
  loop.constant_count = 1;
  loop.instruction_count = std::size(instructions);
  loop.input_count = 4;
  loop.tensor_count = std::size(tensors);
  loop.constants = &constant;
  loop.instructions = instructions;
  loop.tensors = tensors;
  trial.run(&Kernels::run_loop, loop);
}

}  // namespace

std::vector<TrialKind> loop_trials() { return {{"map", try_map}, {"loop", try_loop}}; }

}  // namespace firesteel::detail::cpu
