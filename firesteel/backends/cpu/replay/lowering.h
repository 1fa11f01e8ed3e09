#pragma once

// From a graph's nodes to Firesteel's kernels. A rule either returns false and has done nothing, or
// adds steps that give the call's results in the layouts that were recorded.

#include <map>

#include "firesteel/backends/cpu/fusion/scheduler.h"
#include "firesteel/backends/cpu/matmul.h"
#include "firesteel/backends/cpu/replay/kernel_step.h"
#include "firesteel/graph/operators.h"

namespace firesteel::detail::cpu {

/// An elementwise call that the kernel before it can do on its way out.
struct Follower {
  const Call* call;
  at::Tensor result;
  /// The operand that is not the kernel's result, if there is one.
  at::Tensor other;
};

class Lowering {
 public:
  explicit Lowering(const StandInGraph& graph);
  std::vector<KernelStep> run(bool is_tuned);

  /// Adds a step. `read` and `write` then name the tensors for the pointers of the task returned,
  /// which stay null for an undefined one.
  template <class Task>
  Task& launch(void (*kernel)(const Task&), const Task& task) {
    auto kept = std::make_shared<Task>(task);
    steps_.push_back({.kernel = [kernel, kept] { kernel(*kept); }});
    return *kept;
  }
  template <class T>
  void read(T*& pointer, const at::Tensor& tensor) {
    bind(static_cast<void*>(&pointer), tensor, false);
  }
  template <class T>
  void write(T*& pointer, const at::Tensor& tensor) {
    bind(static_cast<void*>(&pointer), tensor, true);
  }
  /// Lets the step write its first operand over an input of the same size that is not needed again.
  void allow_in_place() { steps_.back().works_in_place = true; }

  /// Adds the sketch's formulas to the loops. Returns false if it is empty, or is not fusable.
  bool fuse(const Sketch& sketch);

  /// Where each run puts that argument of the call, or null if the argument is not a number input.
  const double* number_input(const Call& call, std::string_view argument) const;

  /// Contiguous floats on planned memory, through which one step can hand values to a later one.
  static at::Tensor temporary(at::IntArrayRef sizes);

  /// `tensor`, or a copy of it, with the strides of that format. Call it before `launch`.
  at::Tensor laid_out(const at::Tensor& tensor, at::MemoryFormat format);

  /// A copy of the transposed matrix with contiguous rows, if several products will read it as it
  /// is now, as in a loop over a recurrent cell. They all get one copy. Otherwise the matrix
  /// itself.
  at::Tensor turned_once(const at::Tensor& matrix);

  // The next call on `result`, if it is the only one to need it and is this operation.
  std::optional<Follower> following_add(const at::Tensor& result) const;
  std::optional<Follower> following_bias(const at::Tensor& result, const Product& product) const;
  std::optional<Follower> following_relu(const at::Tensor& result) const;
  std::optional<Follower> following_relu_backward(const at::Tensor& result) const;
  /// The same for any operator, with `result` as its argument `first`. `second` names the other.
  std::optional<Follower> follower(const at::Tensor& result, std::string_view name,
                                   std::string_view first, std::string_view second) const;
  /// Drops the follower's call, and returns the tensor that the kernel must now write.
  at::Tensor absorb(const Follower& follower);
  /// Absorbs a following ReLU, if there is one.
  bool absorb_relu(at::Tensor& result);

  /// The last call before this one that wrote to the tensor's buffer, or null.
  const Call* writer_of(const at::Tensor& tensor) const;

  const Kernels& kernels() const { return *cpu::kernels(); }

 private:
  struct BufferUse {
    const Call* call;
    bool writes;
  };
  using Uses = std::span<const BufferUse>;

  void bind(void* pointer, const at::Tensor& tensor, bool is_written);
  void call_libtorch(const Call& call);
  /// Tells the scheduler of the steps that were added since the last time.
  void schedule_steps();
  std::vector<KernelStep> steps_with_loops();
  Future future_of(BufferId buffer) const;
  bool is_absorbed(const BufferUse& use) const;
  /// The uses of the tensor's buffer after the current call, absorbed ones included.
  Uses later_uses(const at::Tensor& tensor) const;
  bool is_touched_before(const Call& call, const at::Tensor& tensor, bool only_writes) const;

  const StandInGraph& graph_;
  const std::vector<Call>& calls_;
  const Call* current_ = nullptr;
  std::unordered_map<BufferId, std::vector<BufferUse>> uses_;  // In the order of the calls.
  std::vector<bool> absorbed_;
  std::vector<KernelStep> steps_;
  struct TurnedMatrix {
    at::Tensor matrix;
    at::Tensor copy;
    const Call* last_reader = nullptr;
  };
  std::unordered_map<BufferId, TurnedMatrix> turned_;
  Scheduler scheduler_;
  std::vector<size_t> positions_;  // Of each of those steps, in the scheduler.
};

using Rule = std::function<bool(Lowering&, const Call&)>;
using Rules = std::map<std::string, Rule, std::less<>>;

void add_copy_rules(Rules& rules);
void add_elementwise_rules(Rules& rules);
void add_image_rules(Rules& rules);
void add_matrix_rules(Rules& rules);
void add_norm_rules(Rules& rules);
void add_reduction_rules(Rules& rules);
void add_sequence_rules(Rules& rules);
void add_update_rules(Rules& rules);

/// Empty if the kernel cannot make this copy.
std::optional<Copy> copy_of(const at::Tensor& from, const at::Tensor& to);
void launch_copy(Lowering& lowering, const Copy& copy, const at::Tensor& from,
                 const at::Tensor& to);

/// Whether each is undefined, or floats with the strides of that format.
bool are_laid_out(std::initializer_list<at::Tensor> tensors,
                  at::MemoryFormat format = at::MemoryFormat::Contiguous);

}  // namespace firesteel::detail::cpu
