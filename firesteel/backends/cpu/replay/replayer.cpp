#include "firesteel/backends/cpu/replayer.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/CPUAllocator.h>

#include <cstring>
#include <unordered_set>

#include "firesteel/backends/cpu/kernels.h"
#include "firesteel/backends/cpu/memory.h"
#include "firesteel/backends/cpu/replay/kernel_step.h"
#include "firesteel/graph/draws.h"
#include "firesteel/graph/interpreter.h"
#include "firesteel/graph/operators.h"

namespace firesteel::detail::cpu {
namespace {

// Less than this is not worth the page faults of taking it anew.
constexpr size_t kLargeBytes = size_t{16} << 20U;

/// The memory in which a trainer's replays keep their planned buffers.
struct Workspace {
  void free() {
    memory.clear();
    bytes = 0;
  }

  c10::DataPtr memory;
  size_t bytes = 0;
  bool has_traced = false;
};

void point(const c10::Storage& stand_in, const void* memory) {
  if (stand_in.data() != memory) {
    stand_in.set_data_ptr_noswap({const_cast<void*>(memory), c10::kCPU});
  }
}

// A buffer is an input's, a planned one, or else held. A held buffer has a storage of its own in
// each run, since an operator of LibTorch allocates it or it is an output.
class CpuReplay final : public Replay {
 public:
  CpuReplay(graph::Graph graph, const graph::Bindings& bindings, bool is_tuned,
            Workspace& workspace)
      : stand_ins_(std::move(graph)),
        graph_(stand_ins_.graph),
        steps_(lower(stand_ins_, is_tuned)),
        draws_(graph_, bindings.generator),
        workspace_(workspace) {
    std::unordered_set<BufferId> inputs;
    const std::vector<graph::InputUse> uses = graph_.input_uses();
    for (size_t i = 0; i < uses.size(); ++i) {
      const c10::Storage& stand_in = stand_ins_.storage_of(graph_.inputs[i].operand);
      inputs.insert(stand_in.unsafeGetStorageImpl());
      if (bindings.storages[i] && uses[i] != graph::InputUse::none)
        bound_.push_back({bindings.storages[i], stand_in, uses[i] == graph::InputUse::changed});
    }
    find_held();
    list_pointers();
    plan_ = plan_memory(steps_, [&](BufferId buffer) {
      return !inputs.contains(buffer) && !held_.contains(buffer);
    });
  }

  std::vector<at::Tensor> run(at::TensorList inputs, std::span<const double> numbers) override {
    std::ranges::copy(numbers, stand_ins_.numbers.begin());
    point_at_memory(inputs);
    for (size_t i = 0; i < steps_.size(); ++i) {
      const KernelStep& step = steps_[i];
      step.call != nullptr ? run_call(*step.call) : run_kernel(i);
      for (c10::Storage* storage : spent_after_[i]) *storage = {};
    }
    std::vector<at::Tensor> outputs(output_storages_.size());
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (output_storages_[i] != nullptr)
        outputs[i] = graph_.outputs[i].type.over(*output_storages_[i]);
    }
    for (c10::Storage* storage : output_storages_) {
      if (storage != nullptr) *storage = {};
    }
    return outputs;
  }

 private:
  struct BoundInput {
    c10::Storage real;
    c10::Storage stand_in;
    bool is_changed;
  };

  /// A pointer in a kernel's task, and where it must point.
  struct TaskPointer {
    void* pointer;
    BufferId buffer;
    size_t offset;
  };

  void find_held() {
    for (const KernelStep& step : steps_) {
      if (step.call == nullptr) continue;
      for (const size_t i : step.call->node->fresh) held_[buffer_of(step.call->results[i])];
    }
    auto last = last_uses(steps_);
    for (const graph::Operand& output : graph_.outputs) {
      c10::Storage*& storage = output_storages_.emplace_back();
      if (!output.defined()) continue;
      const c10::Storage& stand_in = stand_ins_.storage_of(output);
      const auto [held, is_new] = held_.try_emplace(stand_in.unsafeGetStorageImpl());
      storage = &held->second;
      if (is_new) allocated_outputs_.emplace_back(stand_in, storage);
      last.erase(held->first);
    }
    spent_after_.resize(steps_.size());
    for (auto& [buffer, storage] : held_) {
      if (last.contains(buffer)) spent_after_[last[buffer]].push_back(&storage);
    }
  }

  void point_at_memory(at::TensorList inputs) {
    c10::Allocator* const allocator = c10::GetCPUAllocator();
    if (workspace_.bytes < plan_.bytes) {
      workspace_.free();
      workspace_.memory = allocator->allocate(plan_.bytes);
      workspace_.bytes = plan_.bytes;
    }
    if (auto* const memory = static_cast<char*>(workspace_.memory.get()); memory != planned_at_) {
      for (const auto& [stand_in, offset] : plan_.offsets) point(stand_in, memory + offset);
      planned_at_ = memory;
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      point(stand_ins_.storage_of(graph_.inputs[i].operand), inputs[i].const_data_ptr());
    }
    for (const auto& [real, stand_in, is_changed] : bound_) {
      point(stand_in, is_changed ? real.mutable_data() : real.data());
    }
    for (const auto& [stand_in, storage] : allocated_outputs_) {
      *storage = c10::Storage(c10::Storage::use_byte_size_t(), stand_in.nbytes(), allocator,
                              /*resizable=*/true);
      point(stand_in, storage->data());
    }
  }

  void list_pointers() {
    for (const KernelStep& step : steps_) {
      std::vector<TaskPointer>& pointers = pointers_.emplace_back();
      for (const auto& [tensor, is_written, pointer, overwrites] : step.operands) {
        if (pointer == nullptr) continue;
        pointers.push_back(
            {pointer, buffer_of(tensor), tensor.storage_offset() * tensor.itemsize()});
      }
    }
  }

  void run_kernel(size_t step) const {
    for (const auto& [pointer, buffer, offset] : pointers_[step]) {
      const void* const memory = static_cast<const char*>(buffer->data()) + offset;
      std::memcpy(pointer, static_cast<const void*>(&memory), sizeof(memory));
    }
    steps_[step].kernel();
  }

  void run_call(const Call& call) {
    const graph::Node& node = *call.node;
    stack_ = call.arguments;
    for (size_t i = 0; node.stage == graph::Stage::update && i < stack_.size(); ++i) {
      if (const auto number = node.arguments[i].number) stack_[i] = stand_ins_.numbers[*number];
    }
    draws_.run(node, [&] { graph::call_operator(graph_, node, stack_); });
    const std::vector<at::Tensor> results = graph::tensors_in(stack_);
    stack_.clear();
    for (const size_t i : node.fresh) {
      const c10::Storage& storage = held_.at(buffer_of(call.results[i])) = results[i].storage();
      point(call.results[i].storage(), storage.mutable_data());
    }
  }

  StandInGraph stand_ins_;
  const graph::Graph& graph_;
  std::vector<KernelStep> steps_;
  std::vector<std::vector<TaskPointer>> pointers_;  // For each step.
  graph::DrawRepeater draws_;
  Workspace& workspace_;
  std::vector<BoundInput> bound_;
  MemoryPlan plan_;
  const void* planned_at_ = nullptr;
  std::unordered_map<BufferId, c10::Storage> held_;
  // These point into `held_`.
  std::vector<std::vector<c10::Storage*>> spent_after_;
  std::vector<c10::Storage*> output_storages_;  // Null for an undefined output.
  std::vector<std::pair<c10::Storage, c10::Storage*>> allocated_outputs_;
  torch::jit::Stack stack_;
};

// A traced run and a replay each need memory for all activations, and do not hold it together. But
// where more is kept than the replays use, uncaptured steps are running too, and need it again.
class CpuTraceScope final : public TraceScope {
 public:
  explicit CpuTraceScope(Workspace& workspace)
      : is_first_(!std::exchange(workspace.has_traced, true)),
        has_freed_(workspace.bytes >= kLargeBytes &&
                   std::cmp_less_equal(kept_cpu_memory(), workspace.bytes)) {
    if (!has_freed_) return;
    workspace.free();
    release_cpu_memory();
  }

  void forget_run() override {
    if (has_freed_ || (is_first_ && std::cmp_greater_equal(kept_cpu_memory(), kLargeBytes)))
      release_cpu_memory();
  }

 private:
  bool is_first_;
  bool has_freed_;
};

class CpuReplayer final : public Replayer {
 public:
  explicit CpuReplayer(bool is_tuned) : is_tuned_(is_tuned && kernels() != nullptr) {}

  at::Generator generator() const override { return at::detail::getDefaultCPUGenerator(); }
  bool takes_update() const override { return true; }

  void lend_memory() override {
    if (workspace_.bytes >= kLargeBytes) workspace_.free();
  }

  std::unique_ptr<TraceScope> prepare_trace() override {
    return std::make_unique<CpuTraceScope>(workspace_);
  }

  CompiledStep compile(graph::Graph graph, const graph::Bindings& bindings,
                       at::TensorList /*inputs*/, graph::TracedBody /*body*/) override {
    return {std::make_unique<CpuReplay>(std::move(graph), bindings, is_tuned_, workspace_)};
  }

 private:
  bool is_tuned_;
  Workspace workspace_;
};

}  // namespace

std::unique_ptr<Replayer> make_replayer(bool is_tuned) {
  return std::make_unique<CpuReplayer>(is_tuned);
}

}  // namespace firesteel::detail::cpu
