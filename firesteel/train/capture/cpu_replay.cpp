#include <ATen/autocast_mode.h>
#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "firesteel/backends/cpu/kernels.h"
#include "firesteel/backends/cpu/memory.h"
#include "firesteel/core/error.h"
#include "firesteel/train/capture/backends.h"
#include "firesteel/train/capture/step.h"

namespace firesteel::detail::capture {
namespace {

void point(const c10::Storage& stand_in, const void* memory) {
  if (stand_in.data() != memory) {
    stand_in.set_data_ptr_noswap({const_cast<void*>(memory), c10::kCPU});
  }
}

/// Puts this thread as it was when the call was recorded, less autograd.
class AsRecorded {
 public:
  explicit AsRecorded(const Call& call)
      : keys_(call.keys.included_,
              call.keys.excluded_ | c10::autograd_dispatch_keyset_with_ADInplaceOrView),
        grad_mode_(call.grad_mode) {
    at::autocast::set_autocast_dtype(at::kCPU, call.autocast_type);
    at::autocast::set_autocast_cache_enabled(false);
  }

  ~AsRecorded() {
    at::autocast::set_autocast_dtype(at::kCPU, autocast_type_);
    at::autocast::set_autocast_cache_enabled(caches_casts_);
  }

  AsRecorded(const AsRecorded&) = delete;
  AsRecorded& operator=(const AsRecorded&) = delete;

 private:
  c10::impl::ForceDispatchKeyGuard keys_;
  at::AutoGradMode grad_mode_;
  at::ScalarType autocast_type_ = at::autocast::get_autocast_dtype(at::kCPU);
  bool caches_casts_ = at::autocast::is_autocast_cache_enabled();
};

// A buffer is an input's, an outer one, a planned one, or else held: it has a storage of its own in
// each run, since an operator of LibTorch allocates it or it is an output.
class CpuReplay final : public Replay {
 public:
  CpuReplay(Tape tape, Effects effects, bool tuned, Workspace& workspace)
      : tape_(std::move(tape)),
        effects_(std::move(effects)),
        steps_(lower(tape_, tuned)),
        workspace_(workspace) {
    std::unordered_set<BufferId> given;
    for (const at::Tensor& input : tape_.inputs) given.insert(buffer_of(input));
    for (const Outer& outer : tape_.outers) given.insert(outer.stand_in.unsafeGetStorageImpl());
    find_held(given);
    plan_ = plan_memory(steps_, [&](BufferId buffer) {
      return !given.contains(buffer) && !held_.contains(buffer);
    });
  }

  std::vector<at::Tensor> run(at::TensorList inputs) override {
    point_at_memory(inputs);
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      step.call != nullptr ? run_call(*step.call) : run_kernel(step);
      for (c10::Storage* storage : spent_after_[i]) *storage = {};
    }
    std::vector<at::Tensor> outputs;
    outputs.reserve(tape_.outputs.size());
    for (size_t i = 0; i < tape_.outputs.size(); ++i) {
      const at::Tensor& output = tape_.outputs[i];
      if (output_storages_[i] != nullptr) {
        outputs.push_back(view_over(*output_storages_[i], output));
      } else {
        outputs.push_back(output.defined() ? output.detach().clone() : output);
      }
    }
    for (c10::Storage* storage : output_storages_) {
      if (storage != nullptr) *storage = {};
    }
    return outputs;
  }

  bool is_stale() const override {
    return !std::ranges::all_of(tape_.witnesses, &Witness::still_holds) ||
           std::ranges::any_of(tape_.outers, [](const Outer& outer) {
             return outer.real.nbytes() < outer.stand_in.nbytes();
           });
  }

  Effects effects() const override { return effects_; }

 private:
  void find_held(const std::unordered_set<BufferId>& given) {
    for (const Step& step : steps_) {
      if (step.call == nullptr) continue;
      for (const size_t i : step.call->fresh) held_[buffer_of(step.call->results[i])];
    }
    auto last = last_uses(steps_);
    for (const at::Tensor& output : tape_.outputs) {
      c10::Storage*& storage = output_storages_.emplace_back();
      if (!output.defined() || given.contains(buffer_of(output))) continue;
      const auto [held, is_new] = held_.try_emplace(buffer_of(output));
      storage = &held->second;
      if (is_new) allocated_outputs_.emplace_back(output.storage(), storage);
      last.erase(buffer_of(output));
    }
    spent_after_.resize(steps_.size());
    for (auto& [buffer, storage] : held_) {
      if (last.contains(buffer)) spent_after_[last[buffer]].push_back(&storage);
    }
  }

  void point_at_memory(at::TensorList inputs) {
    c10::Allocator* const allocator = c10::GetCPUAllocator();
    if (workspace_.bytes < plan_.bytes) {
      workspace_ = {};
      workspace_ = {allocator->allocate(plan_.bytes), plan_.bytes};
    }
    if (auto* const memory = static_cast<char*>(workspace_.memory.get()); memory != planned_at_) {
      for (const auto& [stand_in, offset] : plan_.offsets) point(stand_in, memory + offset);
      planned_at_ = memory;
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      point(tape_.inputs[i].storage(), inputs[i].const_data_ptr());
    }
    for (const Outer& outer : tape_.outers) {
      point(outer.stand_in, outer.is_changed ? outer.real.mutable_data() : outer.real.data());
    }
    for (const auto& [stand_in, storage] : allocated_outputs_) {
      *storage = c10::Storage(c10::Storage::use_byte_size_t(), stand_in.nbytes(), allocator,
                              /*resizable=*/true);
      point(stand_in, storage->data());
    }
  }

  static void run_kernel(const Step& step) {
    for (const Step::Operand& operand : step.operands) {
      const void* const memory = operand.tensor.const_data_ptr();
      std::memcpy(operand.pointer, static_cast<const void*>(&memory), sizeof(memory));
    }
    step.kernel();
  }

  void run_call(const Call& call) {
    stack_ = call.arguments;
    {
      const AsRecorded scope(call);
      call.op.callBoxed(stack_);
    }
    const std::vector<at::Tensor> results = tensors_in(stack_);
    stack_.clear();
    for (const size_t i : call.fresh) {
      const at::Tensor& recorded = call.results[i];
      if (i >= results.size() || !results[i].defined() || !is_same_view(results[i], recorded)) {
        fail("capture", "expected ", call.op.operator_name().name, " to give a result of shape ",
             recorded.sizes(), " as it did when the step was recorded, but it depends on the data;",
             " set .capture = false");
      }
      const c10::Storage& storage = held_.at(buffer_of(recorded)) = results[i].storage();
      point(recorded.storage(), storage.mutable_data());
    }
  }

  Tape tape_;
  Effects effects_;
  std::vector<Step> steps_;
  Workspace& workspace_;
  MemoryPlan plan_;
  const void* planned_at_ = nullptr;
  std::unordered_map<BufferId, c10::Storage> held_;
  // These point into `held_`.
  std::vector<std::vector<c10::Storage*>> spent_after_;
  std::vector<c10::Storage*> output_storages_;  // Null for one that is copied from a given buffer.
  std::vector<std::pair<c10::Storage, c10::Storage*>> allocated_outputs_;
  torch::jit::Stack stack_;
};

}  // namespace

Recording record_on_cpu(at::TensorList inputs, RecordedBody body, Workspace& workspace,
                        bool tuned) {
  Trace traced = trace(c10::kCPU, inputs, body);
  Recording recording = std::move(traced.recording);
  if (!recording.obstacle.empty()) return recording;
  const bool is_first = workspace.bytes == 0;
  tuned = tuned && cpu::kernels() != nullptr;
  recording.replay =
      std::make_unique<CpuReplay>(std::move(traced.tape), traced.undo.effects(), tuned, workspace);
  // Firesteel's kernels round differently. A resumed run records at another step than the run that
  // was saved, and equals it only if this step too is computed by them.
  if (tuned) {
    recording.outputs.clear();
    traced.undo.restore();
    if (is_first) release_cpu_memory();  // The plan takes the place of the blocks that were kept.
    recording.outputs = recording.replay->run(inputs);
  }
  return recording;
}

}  // namespace firesteel::detail::capture
