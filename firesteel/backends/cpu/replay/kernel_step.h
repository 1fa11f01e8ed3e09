#pragma once

#include <functional>

#include "firesteel/backends/cpu/replay/call.h"

namespace firesteel::detail::cpu {

/// One kernel of a replay on the CPU.
struct KernelStep {
  std::vector<KernelOperand> operands;
  /// Firesteel's kernel, if `call` is null.
  std::function<void()> kernel;
  /// An operator of LibTorch, which allocates its own results.
  const Call* call = nullptr;
  /// Whether the first operand may be written over another, if that is not needed again.
  bool works_in_place = false;
};

/// The steps that do what the graph's nodes do. If `is_tuned`, they take Firesteel's kernels where
/// those fit. They point into `graph`, which must outlive them.
std::vector<KernelStep> lower(const StandInGraph& graph, bool is_tuned);

/// Where the buffers that Firesteel's kernels write lie, in one block of memory.
struct MemoryPlan {
  std::vector<std::pair<c10::Storage, size_t>> offsets;
  size_t bytes = 0;
};

/// Places every buffer that `is_planned`. Two share memory only if their lives do not overlap.
MemoryPlan plan_memory(const std::vector<KernelStep>& steps,
                       c10::function_ref<bool(BufferId)> is_planned);

/// For each buffer, the last step that touches it.
std::unordered_map<BufferId, size_t> last_uses(const std::vector<KernelStep>& steps);

}  // namespace firesteel::detail::cpu
