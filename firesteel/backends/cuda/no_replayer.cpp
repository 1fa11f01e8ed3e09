// Takes the place of graph_stream.cpp in a build without CUDA's headers.

#include <ATen/Context.h>

#include "firesteel/backends/cuda/replayer.h"

namespace firesteel::detail::cuda {
namespace {

class RefusingReplayer final : public Replayer {
 public:
  explicit RefusingReplayer(c10::Device device) : device_(device) {}

  at::Generator generator() const override { return at::globalContext().defaultGenerator(device_); }
  bool takes_update() const override { return false; }
  std::unique_ptr<TraceScope> prepare_trace() override { return std::make_unique<TraceScope>(); }

  CompiledStep compile(graph::Graph /*graph*/, const graph::Bindings& /*bindings*/,
                       at::TensorList /*inputs*/, graph::TracedBody /*body*/) override {
    return {nullptr,
            "Firesteel was built without CUDA graphs, which need a CUDA LibTorch and its headers"};
  }

 private:
  c10::Device device_;
};

}  // namespace

std::unique_ptr<Replayer> make_replayer(c10::Device device) {
  return std::make_unique<RefusingReplayer>(device);
}

}  // namespace firesteel::detail::cuda
