#pragma once

// Gathers the assignments of a step into loops, between its other kernels.
//
//   y = x * w                      loop 1:  s = sum(x * w)
//   s = sum(y)            =>       mm(...)
//   mm(...)                        loop 2:  z = x * w - s
//   z = y - s
//
// An assignment moves up into a recent loop of its size if nothing in between stands in its way. A
// cheap value is computed again where that saves storing it. What no later kernel reads from
// memory is never stored.

#include <c10/util/FunctionRef.h>

#include <unordered_map>

#include "firesteel/backends/cpu/fusion/compiled_loop.h"

namespace firesteel::detail::cpu {

/// What the rest of the step does with a buffer, after the assignment that is being added.
enum class Future : uint8_t {
  only_use,  ///< This is the only operator that reads it.
  last_use,
  lives_on,
};

class Scheduler {
 public:
  using Futures = c10::function_ref<Future(BufferId)>;

  /// Each kernel and each loop has a position, and they run in that order.
  size_t size() const { return entries_.size(); }

  /// Appends a kernel that is not a loop.
  void add_kernel(const std::vector<KernelOperand>& operands);
  /// The sketch must be fusable.
  void add(const Sketch& sketch, Futures futures);
  /// Whether an assignment was the last to write the buffer.
  bool has_formula(const View& view) const;
  /// Lets no later assignment move up past this point.
  void add_barrier() { barrier_ = entries_.size(); }

  /// The loop of each position, or null. `needed` has the buffers that are read after the last.
  std::vector<std::shared_ptr<CompiledLoop>> finish(std::unordered_set<BufferId> needed);

 private:
  struct Entry {
    std::optional<Nest> nest;
    std::vector<BufferId> touched;  ///< By a kernel.
  };
  struct BufferHistory {
    size_t written_at = 0;
    size_t touched_at = 0;
    uint64_t write_time = 0;
    /// The last assignment to it, unless a kernel has written it since.
    std::optional<Assignment> made_by;
  };

  void add_assignment(const Assignment& assignment);
  /// `term` with the formulas in place of the tensors that are better computed again.
  Term with_formulas(const Term& term, const Assignment& user, Futures futures, int& budget) const;
  std::optional<Term> formula_of(const View& read, const Assignment& user, Futures futures) const;

  std::vector<Entry> entries_;
  std::unordered_map<BufferId, BufferHistory> histories_;
  std::vector<at::Tensor> kept_;  // So that no new storage takes the address of one in a history.
  uint64_t clock_ = 0;
  size_t barrier_ = 0;
};

/// Computes a fusable sketch of real tensors now. Only its temporaries may be stand-ins.
void run_sketch(const Sketch& sketch);

}  // namespace firesteel::detail::cpu
