#pragma once

#include "firesteel/backends/cpu/fusion/nest.h"

namespace firesteel::detail::cpu {

/// A nest as the task of the loop kernel: with its axes in order, a tile, and slots for its values.
class CompiledLoop {
 public:
  explicit CompiledLoop(Nest nest);
  CompiledLoop(const CompiledLoop&) = delete;
  CompiledLoop& operator=(const CompiledLoop&) = delete;

  const FusedLoop& task() const { return task_; }
  /// The tensors whose memory the task must be pointed at.
  std::vector<KernelOperand> take_operands() { return std::move(operands_); }

 private:
  void choose_tile(const Nest& nest, int64_t elements);
  LoopTensor tensor_of(const View& view) const;
  void assign_slots(const Nest& nest);
  void spread_fetches();
  void find_operands(const Nest& nest, const std::vector<int>& last_reads);

  FusedLoop task_{};
  std::vector<float> constants_;
  std::vector<Instruction> instructions_;
  std::vector<LoopTensor> tensors_;
  std::vector<KernelOperand> operands_;
};

}  // namespace firesteel::detail::cpu
