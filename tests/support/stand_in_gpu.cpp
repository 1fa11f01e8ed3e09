#include "tests/support/stand_in_gpu.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/record_function.h>

#include <set>

#include "firesteel/backends/cuda/replayer.h"
#include "firesteel/devices/backend.h"
#include "firesteel/graph/interpreter.h"

namespace firesteel::testing {
namespace {

namespace cuda = detail::cuda;
namespace graph = detail::graph;

StandInGpu* in_use = nullptr;

class TracedKernels final : public cuda::KernelGraph {
 public:
  TracedKernels(graph::Trace trace, std::set<TracedKernels*>& pool)
      : graph_(std::move(trace.graph)), bindings_(std::move(trace.bindings)), pool_(pool) {
    outputs = std::move(trace.outputs);
    pool_.insert(this);
    spoil_pool();
  }
  TracedKernels(const TracedKernels&) = delete;
  TracedKernels& operator=(const TracedKernels&) = delete;
  ~TracedKernels() override { pool_.erase(this); }

  void launch() override {
    const at::DisableRecordFunctionGuard unseen;
    spoil_pool();
    const auto results = graph::interpret(graph_, bindings_.storages, {}, bindings_.generator);
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (outputs[i].defined()) outputs[i].copy_(results[i]);
    }
  }

 private:
  void spoil_pool() const {
    for (const TracedKernels* const other : pool_) {
      for (const at::Tensor& output : other->outputs) {
        if (output.defined() && output.numel() > 0)
          std::memset(output.mutable_data_ptr(), 0xFF, output.nbytes());
      }
    }
  }

  graph::Graph graph_;
  graph::Bindings bindings_;
  std::set<TracedKernels*>& pool_;
};

class TracingStream final : public cuda::GraphStream {
 public:
  std::unique_ptr<detail::TraceScope> enter() override {
    struct Entered : detail::TraceScope {
      std::shared_ptr<bool> mark = std::make_shared<bool>();
    };
    auto scope = std::make_unique<Entered>();
    entered_ = scope->mark;
    return scope;
  }

  std::unique_ptr<cuda::KernelGraph> capture(cuda::GraphPool pool,
                                             std::span<const at::Generator> drawn,
                                             graph::TracedBody body) override {
    ++in_use->captures;
    EXPECT_FALSE(entered_.expired()) << "a capture on the default stream";
    TORCH_CHECK(!in_use->refuses_captures, "operation not permitted when stream is capturing");
    std::vector<at::Tensor> returned;
    graph::Trace trace =
        graph::trace({.generator = at::detail::getDefaultCPUGenerator(), .shares_generator = true},
                     {}, [&] { return returned = body(); });
    trace.undo.restore();
    TORCH_CHECK(trace.obstacle.empty(), trace.obstacle);
    for (size_t i = 0; i < returned.size(); ++i)
      EXPECT_TRUE(returned[i].is_same(trace.outputs[i])) << "output " << i << " is not new";
    for (const at::Generator& generator : trace.undo.effects().generators)
      EXPECT_EQ(std::ranges::count(drawn, generator), 1) << "a generator is not registered";
    return std::make_unique<TracedKernels>(std::move(trace), pools_.at(static_cast<size_t>(pool)));
  }

  bool lacks_room() const override { return in_use->lacks_room && !pools_[0].empty(); }

 private:
  std::weak_ptr<bool> entered_;
  std::array<std::set<TracedKernels*>, 2> pools_;
};

class StandInBackend final : public detail::Backend {
 public:
  StandInBackend() : Backend(c10::kCPU) {}

  detail::Presence presence() const override { return cpu_.presence(); }
  std::string summary() const override { return cpu_.summary(); }
  int count() const override { return cpu_.count(); }
  c10::Device choose(std::string_view name, c10::DeviceIndex index) const override {
    return cpu_.choose(name, index);
  }
  DeviceProperties properties(c10::DeviceIndex index) const override {
    return cpu_.properties(index);
  }
  MemoryInfo memory(c10::DeviceIndex index) const override { return cpu_.memory(index); }
  void wait(c10::DeviceIndex index) const override { cpu_.wait(index); }
  std::vector<c10::Device> devices_with_generators() const override {
    return cpu_.devices_with_generators();
  }

  bool has_streams() const override { return true; }
  std::function<at::Tensor()> read_later(const at::Tensor& tensor) const override {
    return [copy = tensor.clone()] { return ++in_use->waits, copy; };
  }
  std::unique_ptr<detail::Replayer> make_replayer(c10::DeviceIndex /*index*/,
                                                  bool /*is_tuned*/) const override {
    return cuda::make_graph_replayer(c10::kCPU, std::make_unique<TracingStream>());
  }

 private:
  const Backend& cpu_ = detail::backend_of(c10::kCPU);
};

}  // namespace

void use_stand_in_gpu() {
  static StandInGpu gpu;
  in_use = &gpu;
  detail::register_backend(new StandInBackend);
}

StandInGpu* stand_in_gpu() { return in_use; }

}  // namespace firesteel::testing
