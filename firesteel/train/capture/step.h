#pragma once

#include <functional>

#include "firesteel/train/capture/tape.h"

namespace firesteel::detail::capture {

/// One kernel of a replay on the CPU.
struct Step {
  struct Operand {
    at::Tensor tensor;
    bool is_written;
    /// The kernel's pointer that is set to the tensor's memory before each run, if it has one.
    void* pointer = nullptr;
  };

  std::vector<Operand> operands;
  /// Firesteel's kernel, if `call` is null.
  std::function<void()> kernel;
  /// An operator of LibTorch, which allocates its own results.
  const Call* call = nullptr;
  /// Whether the first operand may be written over another, if that is not needed again.
  bool works_in_place = false;
};

/// The steps that do what the tape's calls do: with Firesteel's kernels where `tuned` and they fit.
std::vector<Step> lower(const Tape& tape, bool tuned);

/// Where the buffers that Firesteel's kernels write lie, in one block of memory.
struct MemoryPlan {
  std::vector<std::pair<c10::Storage, size_t>> offsets;
  size_t bytes = 0;
};

/// Places every buffer that `is_planned`. Two share memory only if their lives do not overlap.
MemoryPlan plan_memory(const std::vector<Step>& steps,
                       c10::function_ref<bool(BufferId)> is_planned);

/// For each buffer, the last step that touches it.
std::unordered_map<BufferId, size_t> last_uses(const std::vector<Step>& steps);

}  // namespace firesteel::detail::capture
