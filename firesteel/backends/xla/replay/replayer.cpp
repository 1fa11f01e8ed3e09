#include "firesteel/backends/xla/replay/replayer.h"

#include <ATen/CPUGeneratorImpl.h>

#include "firesteel/backends/xla/replay/function_replay.h"
#include "firesteel/backends/xla/runtime/faults.h"

namespace firesteel::detail::xla {
namespace {

// A traced run that is taken back leaves nothing pending, and so is never compiled or run. For that
// its checks are held back, and the lock keeps other threads from launching it meanwhile.
class XlaTraceScope final : public TraceScope {
 public:
  explicit XlaTraceScope(DeviceIndex device) : device_(device) {}
  XlaTraceScope(const XlaTraceScope&) = delete;
  XlaTraceScope& operator=(const XlaTraceScope&) = delete;

  ~XlaTraceScope() override {
    try {
      if (faults_.code.defined()) record_fault(device_, faults_.code);
    } catch (const std::exception& error) {
      warn("xla: ", error.what());
    }
  }

  void forget_run() override { faults_.code = {}; }

 private:
  GraphLock lock_{graph_mutex()};
  DeviceIndex device_;
  HeldFaults faults_;
};

class XlaReplayer final : public Replayer {
 public:
  explicit XlaReplayer(DeviceIndex device) : device_(device) {}

  at::Generator generator() const override { return at::detail::getDefaultCPUGenerator(); }
  bool takes_update() const override { return true; }

  std::unique_ptr<TraceScope> prepare_trace() override {
    return std::make_unique<XlaTraceScope>(device_);
  }

  CompiledStep compile(graph::Graph graph, const graph::Bindings& bindings, at::TensorList inputs,
                       graph::TracedBody /*body*/) override {
    const GraphLock lock(graph_mutex());
    try {
      return {std::make_unique<FunctionReplay>(graph, bindings, inputs, host_has_changed_)};
    } catch (const NotAFunction& refusal) {
      return {nullptr, refusal.what()};
    }
  }

 private:
  DeviceIndex device_;
  bool host_has_changed_ = false;
};

}  // namespace

std::unique_ptr<Replayer> make_replayer(c10::DeviceIndex device) {
  return std::make_unique<XlaReplayer>(device);
}

}  // namespace firesteel::detail::xla
