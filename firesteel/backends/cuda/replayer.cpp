// The step is traced on a side stream, which warms CUDA's libraries up, and its graph shows whether
// it can be replayed. Then the step is called again under stream capture, where nothing runs. So
// the CUDA graph also holds the kernels that the user launches without an operator.

#include "firesteel/backends/cuda/replayer.h"

#include <ATen/Context.h>

#include "firesteel/backends/cuda/graph_replay.h"
#include "firesteel/core/error.h"
#include "firesteel/graph/draws.h"

namespace firesteel::detail::cuda {
namespace {

// A CUDA graph keeps the numbers that its kernels were given, and the addresses that it copies
// from.
bool depends_on_host(const graph::Graph& step) {
  const auto is_on_host = [&](const graph::Operand& operand) {
    return step.blocks[step.block(operand)].device != step.device;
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

class GraphReplayer final : public Replayer {
 public:
  GraphReplayer(c10::Device device, std::unique_ptr<GraphStream> stream)
      : device_(device), stream_(std::move(stream)) {}

  at::Generator generator() const override { return at::globalContext().defaultGenerator(device_); }
  bool takes_update() const override { return false; }
  std::unique_ptr<TraceScope> prepare_trace() override { return stream_->enter(); }

  void lend_memory() override { make_room(); }

  void make_room() override {
    if (!stream_->lacks_room()) return;
    credit_ -= kRunsToPayForRoom;
    for (const std::weak_ptr<GraphReplay>& handle : std::exchange(replays_, {})) {
      if (const auto replay = handle.lock()) credit_ += replay->drop();
    }
  }

  CompiledStep compile(graph::Graph step, const graph::Bindings& bindings, at::TensorList inputs,
                       graph::TracedBody body) override {
    if (depends_on_host(step))
      return {nullptr, concat("it works on another device than ", device_)};
    if (graph::DrawRepeater(step, bindings.generator).has_repeats()) {
      return {nullptr,
              "it rewinds the random generator, as activation checkpointing over dropout does"};
    }
    if (credit_ < 0) {
      return {nullptr, concat(device_, " has no memory for a recording beside a step of another",
                              " shape, and the shape changes often")};
    }
    try {
      auto replay = std::make_unique<GraphReplay>(*stream_, step, bindings, inputs, body);
      std::erase_if(replays_, [](const auto& handle) { return handle.expired(); });
      replays_.push_back(replay->handle());
      return {std::move(replay)};
    } catch (const std::exception& error) {
      return {nullptr, concat("CUDA could not capture it: ", message_of(error))};
    }
  }

 private:
  static constexpr int64_t kRunsToPayForRoom = 16;

  c10::Device device_;
  std::unique_ptr<GraphStream> stream_;
  std::vector<std::weak_ptr<GraphReplay>> replays_;
  // Dropped graphs must be recorded again, which has to be earned by replays.
  int64_t credit_ = 4 * kRunsToPayForRoom;
};

}  // namespace

std::unique_ptr<Replayer> make_graph_replayer(c10::Device device,
                                              std::unique_ptr<GraphStream> stream) {
  return std::make_unique<GraphReplayer>(device, std::move(stream));
}

std::recursive_mutex& capture_mutex() {
  static auto* const mutex = new std::recursive_mutex;  // A static trainer's graphs end late.
  return *mutex;
}

}  // namespace firesteel::detail::cuda
