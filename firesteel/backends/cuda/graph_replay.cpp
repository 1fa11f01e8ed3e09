#include "firesteel/backends/cuda/graph_replay.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <limits>

#include "firesteel/graph/operators.h"
#include "firesteel/graph/watch/tensor_watch.h"

namespace firesteel::detail::cuda {
namespace {

std::vector<at::Generator> generators_of(const graph::Graph& step, const at::Generator& standard) {
  std::vector<at::Generator> drawn;
  const auto add = [&](const at::Generator& generator) {
    if (generator.defined() && std::ranges::count(drawn, generator) == 0)
      drawn.push_back(generator);
  };
  for (const graph::Node& node : step.nodes) {
    if (node.draw) add(standard);
    for (const graph::Argument& argument : node.arguments) {
      if (argument.constant.isGenerator()) add(argument.constant.toGenerator());
    }
  }
  return drawn;
}

// `_foreach_copy_` is one launch only for dense tensors of one type, and does not know every type.
void copy_by_type(at::TensorList targets, at::TensorList sources) {
  constexpr std::array kListed{at::kFloat, at::kDouble, at::kHalf, at::kBFloat16, at::kLong};
  std::array<std::vector<at::Tensor>, kListed.size()> to;
  std::array<std::vector<at::Tensor>, kListed.size()> from;
  for (size_t i = 0; i < targets.size(); ++i) {
    if (!targets[i].defined() || targets[i].numel() == 0) continue;
    const size_t type = std::ranges::find(kListed, targets[i].scalar_type()) - kListed.begin();
    if (type == kListed.size()) {
      targets[i].copy_(sources[i]);
    } else {
      to[type].push_back(targets[i]);
      from[type].push_back(sources[i]);
    }
  }
  for (size_t type = 0; type < kListed.size(); ++type) {
    if (to[type].size() == 1) to[type][0].copy_(from[type][0]);
    if (to[type].size() > 1) at::_foreach_copy_(to[type], from[type]);
  }
}

// The traced call is taken back, so a write that only it makes, as to fill a table, would be lost.
class WriteCheck final : public OperatorWatch {
 public:
  WriteCheck(const graph::Graph& step, const graph::Bindings& bindings) {
    const std::vector<graph::InputUse> uses = step.input_uses();
    for (size_t i = 0; i < uses.size(); ++i) {
      if (uses[i] == graph::InputUse::changed)
        unwritten_.insert(bindings.storages[i].unsafeGetStorageImpl());
    }
  }

  bool has_seen_all() const { return unwritten_.empty(); }

 private:
  void before(const OperatorCall& call) override {
    for (size_t i = 0; i < call.arguments.size(); ++i) {
      if (!call.signature.is_written[i] && !call.signature.arguments[i].starts_with("running_"))
        continue;
      for (const at::Tensor& tensor : graph::tensors_in(call.arguments[i]))
        unwritten_.erase(storage_id(tensor));
    }
  }

  StorageSet unwritten_;
};

}  // namespace

GraphReplay::GraphReplay(GraphStream& stream, const graph::Graph& step,
                         const graph::Bindings& bindings, at::TensorList inputs,
                         graph::TracedBody body)
    : stream_(stream), device_(step.device), inputs_(inputs.vec()) {
  StorageSet given = storages_of(inputs);
  for (const c10::Storage& storage : bindings.storages) {
    if (!storage) continue;
    addresses_.emplace_back(storage, storage.data());
    given.insert(storage.unsafeGetStorageImpl());
  }
  step_ = stream.capture(GraphPool::steps, generators_of(step, bindings.generator), [&] {
    const WriteCheck writes(step, bindings);
    std::vector<at::Tensor> outputs = body();
    TORCH_CHECK(writes.has_seen_all(), "one call of it changes a tensor that the next does not");
    // An output that is a weight would be changed by the update, before it is copied out.
    for (at::Tensor& output : outputs) {
      if (output.defined() && (given.contains(storage_id(output)) || output.is_conj() ||
                               output.is_neg() || !output.is_non_overlapping_and_dense())) {
        output = output.detach().clone();
      }
    }
    return outputs;
  });
}

void GraphReplay::launch(at::TensorList inputs) {
  copy_by_type(inputs_, inputs);
  step_->launch();
  ++runs_;
}

std::vector<at::Tensor> GraphReplay::copy_outputs(std::span<const size_t> unused) const {
  std::vector<at::Tensor> copies = step_->outputs;
  for (const size_t output : unused) copies[output].reset();
  for (at::Tensor& copy : copies) {
    if (copy.defined()) copy = at::empty_strided(copy.sizes(), copy.strides(), copy.options());
  }
  copy_by_type(copies, step_->outputs);
  return copies;
}

std::vector<at::Tensor> GraphReplay::run(at::TensorList inputs,
                                         std::span<const double> /*numbers*/) {
  const at::NoGradGuard no_grad;
  launch(inputs);
  return copy_outputs({});
}

std::vector<at::Tensor> GraphReplay::run_and_update(at::TensorList inputs,
                                                    const UpdateCalls& update) {
  const at::NoGradGuard no_grad;
  launch(inputs);
  set_numbers(update.numbers);
  launch_update(update);
  return copy_outputs(update.unused_outputs);
}

// A kernel takes its number along, where a copy from the host could make the host wait.
void GraphReplay::set_numbers(const std::vector<double>& numbers) {
  while (numbers_.size() < numbers.size()) {
    numbers_.push_back(at::empty({}, at::device(device_).dtype(at::kFloat)));
    values_.push_back(std::numeric_limits<double>::quiet_NaN());
  }
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (values_[i] == numbers[i]) continue;
    numbers_[i].fill_(numbers[i]);
    values_[i] = numbers[i];
  }
}

// A graph keeps every number but `numbers_`. So while a schedule changes another, as momentum, the
// same kernels are launched one by one. Each capture doubles the wait for the next.
void GraphReplay::launch_update(const UpdateCalls& update) {
  const auto calls = [&] {
    update.launch(step_->outputs, numbers_);
    return std::vector<at::Tensor>();
  };
  if (update.key != update_key_) {
    update_key_ = update.key;
    update_.reset();
    updates_with_key_ = 0;
  }
  if (!update_ && updates_with_key_++ == updates_before_capture_) {
    updates_before_capture_ *= 2;
    try {
      const std::unique_ptr<TraceScope> on_stream = stream_.enter();
      update_ = stream_.capture(GraphPool::updates, {}, calls);
    } catch (const c10::Error&) {  // NOLINT(bugprone-empty-catch): the calls below do as well.
    }
  }
  update_ ? update_->launch() : void(calls());
}

bool GraphReplay::is_stale() const {
  return !step_ || std::ranges::any_of(addresses_,
                                       [](const auto& it) { return it.first.data() != it.second; });
}

int64_t GraphReplay::drop() {
  update_.reset();
  step_.reset();
  return std::exchange(runs_, 0);
}

}  // namespace firesteel::detail::cuda
