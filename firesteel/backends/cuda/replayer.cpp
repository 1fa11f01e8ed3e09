// The step is traced on a side stream, which warms CUDA's libraries up, and its graph shows whether
// it can be replayed. Then the step is called again under stream capture, where nothing runs. So
// the CUDA graph also holds the kernels that the user launches without an operator.

#include "firesteel/backends/cuda/replayer.h"

#include <ATen/ATen.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/core/StreamGuard.h>

#include <algorithm>
#include <mutex>

#include "firesteel/core/error.h"
#include "firesteel/graph/draws.h"
#include "firesteel/graph/interception.h"

namespace firesteel::detail::cuda {
namespace {

using SharedCudaGraph = std::shared_ptr<at::cuda::CUDAGraph>;

class CudaReplay final : public Replay {
 public:
  // It keeps `inputs`, and copies each batch into them. It shares the memory of `earlier`, if any.
  CudaReplay(const graph::Bindings& bindings, at::TensorList inputs, graph::TracedBody body,
             const SharedCudaGraph& earlier)
      : inputs_(inputs.vec()) {
    for (const c10::Storage& storage : bindings.storages) {
      if (storage) addresses_.emplace_back(storage, storage.data());
    }
    const graph::BackwardOnThisThread here;
    const graph::Untraced
        whole;  // So that a Predictor in the step calls its model, as when traced.
    // Other threads, such as a loader's, may go on using CUDA meanwhile.
    captured->capture_begin(earlier ? earlier->pool() : c10::MempoolId_t{0, 0},
                            cudaStreamCaptureModeThreadLocal);
    std::exception_ptr error;
    try {
      outputs_ = body();
    } catch (...) {
      error = std::current_exception();
    }
    captured->capture_end();
    if (error) std::rethrow_exception(error);
  }

  std::vector<at::Tensor> run(at::TensorList inputs, std::span<const double> /*numbers*/) override {
    const at::NoGradGuard no_grad;
    for (size_t i = 0; i < inputs.size(); ++i) inputs_[i].copy_(inputs[i]);
    captured->replay();
    std::vector<at::Tensor> copies;
    std::vector<at::Tensor> to;
    std::vector<at::Tensor> from;
    for (const at::Tensor& output : outputs_) {
      copies.push_back(output.defined() ? at::empty_like(output) : output);
      if (!output.defined()) continue;
      to.push_back(copies.back());
      from.push_back(output);
    }
    at::_foreach_copy_(to, from);
    return copies;
  }

  bool is_stale() const override {
    return std::ranges::any_of(addresses_,
                               [](const auto& it) { return it.first.data() != it.second; });
  }

  const SharedCudaGraph captured = std::make_shared<at::cuda::CUDAGraph>();

 private:
  std::vector<at::Tensor> inputs_;
  std::vector<at::Tensor> outputs_;
  std::vector<std::pair<c10::Storage, const void*>> addresses_;
};

// A CUDA graph keeps the numbers that its kernels were given, and the addresses that it copies
// from.
bool depends_on_host(const graph::Graph& step) {
  const auto is_on_host = [&](const graph::Operand& operand) {
    return step.blocks[step.block(operand)].device.is_cpu();
  };
  const std::vector<graph::InputUse> uses = step.input_uses();
  bool depends = false;
  for (size_t i = 0; i < uses.size(); ++i) {
    depends |= uses[i] != graph::InputUse::none && is_on_host(step.inputs[i].operand) &&
               step.inputs[i].role != graph::InputRole::constant;
  }
  for (const graph::Node& node : step.nodes) {
    if (node.results.empty() || !node.results[0].defined() || is_on_host(node.results[0])) continue;
    const bool copies = node.name() == "copy_" || node.name() == "_to_copy";
    graph::Node::for_each_operand(node, [&](const graph::Operand& operand) {
      depends |= is_on_host(operand) && (copies || !operand.type.sizes.empty());
    });
  }
  return depends;
}

c10::Stream side_stream_of(c10::Device device) {
  const c10::impl::VirtualGuardImpl streams(device.type());
  streams.getStream(device).synchronize();
  return streams.getStreamFromGlobalPool(device);
}

class SideStreamScope final : public TraceScope {
 public:
  explicit SideStreamScope(c10::Device device) : on_side_(side_stream_of(device)) {}
  SideStreamScope(const SideStreamScope&) = delete;
  SideStreamScope& operator=(const SideStreamScope&) = delete;

  ~SideStreamScope() override {
    try {
      on_side_.current_stream().synchronize();
    } catch (const c10::Error& error) {
      warn("capture: ", message_of(error));  // CUDA reports it again at the next call.
    }
  }

 private:
  c10::StreamGuard on_side_;
};

class CudaReplayer final : public Replayer {
 public:
  explicit CudaReplayer(c10::Device device) : device_(device) {}

  at::Generator generator() const override { return at::globalContext().defaultGenerator(device_); }
  bool takes_update() const override { return false; }

  std::unique_ptr<TraceScope> prepare_trace() override {
    return std::make_unique<SideStreamScope>(device_);
  }

  CompiledStep compile(graph::Graph step, const graph::Bindings& bindings, at::TensorList inputs,
                       graph::TracedBody body) override {
    if (depends_on_host(step))
      return {nullptr, concat("it works on another device than ", device_)};
    if (graph::DrawRepeater(step, bindings.generator).has_repeats()) {
      return {nullptr,
              "it rewinds the random generator, as activation checkpointing over dropout does"};
    }
    c10::impl::VirtualGuardImpl(device_.type()).getStream(device_).synchronize();
    static std::mutex one_at_a_time;  // Each capture takes over the device's generator.
    const std::scoped_lock lock(one_at_a_time);
    try {
      auto replay = std::make_unique<CudaReplay>(bindings, inputs, body, last_.lock());
      last_ = replay->captured;
      return {std::move(replay)};
    } catch (const std::exception& error) {
      return {nullptr, concat("CUDA could not capture it: ", message_of(error))};
    }
  }

 private:
  c10::Device device_;
  std::weak_ptr<at::cuda::CUDAGraph> last_;
};

}  // namespace

std::unique_ptr<Replayer> make_replayer(c10::Device device) {
  return std::make_unique<CudaReplayer>(device);
}

}  // namespace firesteel::detail::cuda
