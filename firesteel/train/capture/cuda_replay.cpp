// The step runs once on a side stream, traced, which warms CUDA's libraries up and shows whether it
// can be replayed. Then it is called again under stream capture, where nothing runs.

#include <ATen/ATen.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/core/StreamGuard.h>

#include <algorithm>

#include "firesteel/core/error.h"
#include "firesteel/train/capture/backends.h"
#include "firesteel/train/capture/tape.h"

namespace firesteel::detail::capture {
namespace {

class GraphReplay final : public Replay {
 public:
  GraphReplay(at::TensorList inputs, Trace& traced)
      : inputs_(inputs.vec()),
        outers_(std::move(traced.tape.outers)),
        witnesses_(std::move(traced.tape.witnesses)),
        effects_(traced.undo.effects()) {
    for (const Outer& outer : outers_) addresses_.push_back(outer.real.data());
  }

  void capture(RecordedBody body, Workspace& workspace) {
    const auto earlier = std::static_pointer_cast<at::cuda::CUDAGraph>(workspace.graph.lock());
    // Other threads, such as a loader's, may go on using CUDA meanwhile.
    graph_->capture_begin(earlier ? earlier->pool() : c10::MempoolId_t{0, 0},
                          cudaStreamCaptureModeThreadLocal);
    std::exception_ptr error;
    try {
      outputs_ = body();
    } catch (...) {
      error = std::current_exception();
    }
    graph_->capture_end();
    if (error) std::rethrow_exception(error);
    workspace.graph = graph_;
  }

  std::vector<at::Tensor> run(at::TensorList inputs) override {
    const at::NoGradGuard no_grad;
    for (size_t i = 0; i < inputs.size(); ++i) inputs_[i].copy_(inputs[i]);
    graph_->replay();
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
    return !std::ranges::all_of(witnesses_, &Witness::still_holds) ||
           !std::ranges::equal(outers_, addresses_, {},
                               [](const Outer& outer) { return outer.real.data(); });
  }

  Effects effects() const override { return effects_; }

 private:
  std::shared_ptr<at::cuda::CUDAGraph> graph_ = std::make_shared<at::cuda::CUDAGraph>();
  std::vector<at::Tensor> inputs_;
  std::vector<at::Tensor> outputs_;
  std::vector<Outer> outers_;
  std::vector<const void*> addresses_;
  std::vector<Witness> witnesses_;
  Effects effects_;
};

}  // namespace

Recording record_on_cuda(c10::Device device, at::TensorList inputs, RecordedBody body,
                         Workspace& workspace) {
  const c10::impl::VirtualGuardImpl cuda(device.type());
  cuda.getStream(device).synchronize();
  const c10::Stream side = cuda.getStreamFromGlobalPool(device);
  const c10::StreamGuard on_side(side);
  const BackwardOnThisThread here;
  Trace traced = trace(device, inputs, body);
  side.synchronize();
  Recording recording = std::move(traced.recording);
  if (!recording.obstacle.empty()) return recording;
  try {
    auto replay = std::make_unique<GraphReplay>(inputs, traced);
    replay->capture(body, workspace);
    recording.replay = std::move(replay);
  } catch (const std::exception& error) {
    recording.obstacle = concat("CUDA could not capture it: ", message_of(error));
  }
  return recording;
}

}  // namespace firesteel::detail::capture
