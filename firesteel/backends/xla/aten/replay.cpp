#include "firesteel/backends/xla/aten/replay.h"

#include <ATen/CPUGeneratorImpl.h>
#include <c10/core/AutogradState.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <ranges>

#include "firesteel/backends/xla/aten/recorder.h"
#include "firesteel/backends/xla/aten/storage.h"
#include "firesteel/backends/xla/lazy/shape.h"
#include "firesteel/backends/xla/runtime/faults.h"
#include "firesteel/backends/xla/runtime/program_text.h"

namespace firesteel::detail::xla {
namespace {

using WeakStorage = c10::weak_intrusive_ptr<c10::StorageImpl>;

// The arguments of its function are the sources and then the keys. The results are the targets,
// and then the fault, if anything is checked.
class FunctionReplay final : public Replay {
 public:
  FunctionReplay(const Recorder& recorded, at::TensorList inputs, at::TensorList outputs);

  bool has_function() const { return function_ != nullptr; }
  /// Puts a call in the place of the recorded operators, so that the first step is the same program
  /// as the later ones.
  void replace_recorded(const Recorder& recorded);
  std::vector<at::Tensor> run(at::TensorList inputs) override;
  detail::Effects effects() const override { return effects_; }
  bool is_stale() const override {
    return std::ranges::any_of(owners_, &Recorder::WeakOwner::expired);
  }

 private:
  struct ReplaySource {
    at::Tensor whole;  // Its storage, seen as the argument was held. Undefined for an input.
    std::optional<size_t> input;
  };
  // A storage that the function writes: a source's, an output's, or one that something else keeps.
  struct Target {
    WeakStorage storage;
    size_t bytes;
    Shape order;
    std::optional<size_t> input;
    bool is_output = false;
  };
  struct ReplayOutput {
    at::Tensor like;  // Over no storage, unless it is a source's.
    std::optional<size_t> target;
    std::optional<size_t> input;
  };

  void describe_output(const at::Tensor& output, at::TensorList inputs);
  Lazies call_function(LazyList arguments) const;

  DeviceIndex device_;
  std::shared_ptr<const LazyFunction> function_;
  std::vector<ReplaySource> sources_;
  std::vector<std::optional<at::Generator>> generators_;
  std::vector<Target> targets_;
  std::vector<ReplayOutput> outputs_;
  detail::Effects effects_;
  std::vector<Recorder::WeakOwner> owners_;
};

std::optional<size_t> find_alias(at::TensorList tensors, const at::Tensor& tensor) {
  const auto* const found = std::ranges::find_if(
      tensors, [&](const at::Tensor& other) { return other.is_alias_of(tensor); });
  return found == tensors.end() ? std::nullopt : std::optional<size_t>(found - tensors.begin());
}

// A tensor that reads as exactly the value of `contents`.
at::Tensor whole_view(const at::Tensor& any_view, const StorageContents& contents) {
  const Lazy& value = contents.value;
  const Shape order = contents.order.empty() ? dim_range(0, value.rank()) : contents.order;
  Shape strides(order.size());
  int64_t extent = 1;
  for (const int64_t dim : std::views::reverse(order)) {
    strides[dim] = std::exchange(extent, extent * value.size(dim));
  }
  const at::Tensor like =
      new_tensor(any_view.device().index(), value.dtype(), value.shape(), strides);
  return view_like(like, any_view.storage());
}

FunctionReplay::FunctionReplay(const Recorder& recorded, at::TensorList inputs,
                               at::TensorList outputs)
    : device_(recorded.sources.front().tensor.device().index()) {
  Lazies arguments;
  Lazies results;
  const auto add_target = [&](const c10::Storage& storage, std::optional<size_t> input) {
    const StorageContents& contents = cell_of(storage).contents();
    results.push_back(contents.value);
    targets_.push_back({storage.getWeakStorageImpl(), storage.nbytes(), contents.order, input});
  };
  for (const Recorder::RecordedSource& source : recorded.sources) {
    const auto input = find_alias(inputs, source.tensor);
    arguments.push_back(source.argument.value);
    sources_.push_back({input ? at::Tensor() : whole_view(source.tensor, source.argument), input});
    if (!input && !source.owner.expired()) owners_.push_back(source.owner);
    if (source.is_written) add_target(source.tensor.storage(), input);
    if (source.is_written && !input) effects_.changed.push_back(sources_.back().whole);
  }
  for (const Recorder::Draw& draw : recorded.draws) {
    arguments.insert(arguments.end(), {draw.key.low, draw.key.high});
    generators_.push_back(draw.generator);
    effects_.generators.push_back(draw.generator && draw.generator->defined()
                                      ? *draw.generator
                                      : at::detail::getDefaultCPUGenerator());
  }
  const size_t written_sources = targets_.size();
  for (const WeakStorage& made : recorded.made) {
    if (auto storage = made.lock()) add_target(c10::Storage(std::move(storage)), std::nullopt);
  }
  if (recorded.fault.defined()) results.push_back(recorded.fault);
  for (const at::Tensor& output : outputs) describe_output(output, inputs);
  for (ReplayOutput& output : outputs_) {
    if (output.target < written_sources) output.target.reset();
    if (!output.target) continue;
    targets_[*output.target].is_output = true;
    output.like = view_like(output.like, new_storage(device_, 0));
  }
  if (!results.empty()) function_ = make_function(arguments, results);
}

void FunctionReplay::describe_output(const at::Tensor& output, at::TensorList inputs) {
  ReplayOutput& described = outputs_.emplace_back();
  if (!output.defined()) return;
  described.like = output.is_xla() ? view_like(output, output.storage()) : output;
  described.input = find_alias(inputs, output);
  const auto target =
      std::ranges::find(targets_, output.storage().unsafeGetStorageImpl(),
                        [](const Target& t) { return t.storage._unsafe_get_target(); });
  if (target != targets_.end()) described.target = target - targets_.begin();
}

Lazies FunctionReplay::call_function(LazyList arguments) const {
  xla_thread().source = "the captured step";
  Lazies results = call(function_, arguments);
  if (results.size() > targets_.size()) record_fault(device_, results.back());
  return results;
}

void FunctionReplay::replace_recorded(const Recorder& recorded) {
  Lazies arguments;
  for (const Recorder::RecordedSource& source : recorded.sources) {
    arguments.push_back(source.argument.value.node()->operands[0]);
  }
  for (const Recorder::Draw& draw : recorded.draws) {
    arguments.insert(arguments.end(), {draw.key.low, draw.key.high});
  }
  const Lazies results = call_function(arguments);
  for (size_t i = 0; i < targets_.size(); ++i) {
    cell_of(c10::Storage(targets_[i].storage.lock())).set({results[i], targets_[i].order});
  }
}

std::vector<at::Tensor> FunctionReplay::run(at::TensorList inputs) {
  const GraphLock lock(graph_mutex());
  Lazies arguments;
  arguments.reserve(sources_.size() + 2 * generators_.size());
  for (const ReplaySource& source : sources_) {
    arguments.push_back(read(source.input ? inputs[*source.input] : source.whole));
  }
  for (const auto& generator : generators_) {
    const RandomKey key = draw_key(generator);
    arguments.insert(arguments.end(), {key.low, key.high});
  }
  const Lazies results = call_function(arguments);

  c10::SmallVector<c10::Storage, 16> storages;
  for (size_t i = 0; i < targets_.size(); ++i) {
    const Target& target = targets_[i];
    storages.push_back(target.is_output ? new_storage(device_, target.bytes)
                                        : c10::Storage(target.storage.lock()));
    if (target.input) {
      write(inputs[*target.input], reshape(results[i], inputs[*target.input].sizes()));
    } else if (storages.back()) {
      cell_of(storages.back()).set({results[i], target.order});
    }
  }
  std::vector<at::Tensor> outputs;
  outputs.reserve(outputs_.size());
  for (const ReplayOutput& output : outputs_) {
    if (output.target) {
      outputs.push_back(view_like(output.like, storages[*output.target]));
    } else if (output.input) {
      outputs.push_back(view_like(output.like, inputs[*output.input].clone().storage()));
    } else {
      outputs.push_back(output.like);
    }
  }
  PendingGraph::of(device_).bound();
  return outputs;
}

}  // namespace

Recording record(at::TensorList inputs, RecordedBody body) {
  const GraphLock lock(graph_mutex());
  // The recorder belongs to this thread, so the backward pass must stay on it.
  c10::AutogradState& autograd = c10::AutogradState::get_tls_state();
  const auto restore = c10::make_scope_exit([&, was = autograd.get_multithreading_enabled()] {
    autograd.set_multithreading_enabled(was);
  });
  autograd.set_multithreading_enabled(false);
  for (const at::Tensor& input : inputs) {
    if (input.is_xla()) write(input, read(input));  // So that it is held in its own shape.
  }

  Recorder recorder;
  Recording recording{.outputs = body()};
  Recorder::stop();
  if (recorder.sources.empty()) recorder.give_up("it uses no tensor on the device");
  for (const Recorder::RecordedSource& source : recorder.sources) {
    if (source.tensor.device() != recorder.sources.front().tensor.device()) {
      recorder.give_up("it uses several devices");
    }
    if (source.tensor.storage().use_count() == 1) {
      recorder.give_up("it keeps a tensor that it computed in the place of one that it read");
    }
  }
  if (recorder.obstacle.empty()) {
    auto replay = std::make_unique<FunctionReplay>(recorder, inputs, recording.outputs);
    if (replay->has_function()) {
      replay->replace_recorded(recorder);
      recording.replay = std::move(replay);
    } else {
      recorder.give_up("it copies a tensor from the host, or is too large for one program");
    }
  }
  if (!recording.replay && recorder.fault.defined() && !recorder.sources.empty()) {
    record_fault(recorder.sources.front().tensor.device().index(), recorder.fault);
  }
  recording.obstacle = recorder.obstacle;
  return recording;
}

}  // namespace firesteel::detail::xla
