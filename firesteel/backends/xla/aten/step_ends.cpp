#include "firesteel/backends/xla/aten/step_ends.h"

#include <c10/core/GradMode.h>
#include <torch/csrc/autograd/graph_task.h>

#include "firesteel/backends/xla/aten/storage.h"

namespace firesteel::detail::xla {
namespace {

// One step may have a few, as a GAN's does. More are a loop that accumulates gradients.
constexpr int kMostBackwardPasses = 4;

bool is_parameter(const at::Tensor& tensor) {
  return tensor.is_xla() && tensor.requires_grad() &&
         (tensor.is_view() ? tensor._base().is_leaf() : tensor.is_leaf());
}

}  // namespace

bool may_begin_step(PendingGraph& graph) {
  if (xla_thread().held_faults != nullptr) return false;
  const int backward_pass = torch::autograd::get_current_graph_task_id();
  if (backward_pass >= 0) {
    graph.note_backward_pass(backward_pass);
    return false;
  }
  return graph.backward_passes() > 0 && c10::GradMode::is_enabled();
}

void end_step_before(PendingGraph& graph, const at::Tensor& argument) {
  if (graph.backward_passes() == 0 || !is_parameter(argument)) return;
  if (graph.backward_passes() >= kMostBackwardPasses || cell_of(argument).is_pending()) {
    graph.end(Cut::next_step);
  }
}

}  // namespace firesteel::detail::xla
