#include "firesteel/backends/xla/planning/step_finder.h"

#include <algorithm>
#include <unordered_set>

#include "firesteel/backends/xla/runtime/buffer.h"
#include "firesteel/backends/xla/runtime/counters.h"
#include "firesteel/backends/xla/runtime/program_text.h"
#include "firesteel/core/step_boundary.h"

namespace firesteel::detail::xla {
namespace {

const void* cell_address(const at::Tensor& tensor) {
  return tensor.defined() && tensor.is_xla() ? tensor.storage().data_ptr().get_context() : nullptr;
}

bool calls_captured_step(const Linearization& trace) {
  return std::ranges::any_of(
      trace.nodes, [](const LazyNode* node) { return node->kind == LazyNode::LazyKind::call; });
}

}  // namespace

void StepFinder::note_read(const at::Tensor& tensor) {
  const at::Tensor& base =
      tensor.is_view() ? static_cast<const at::Tensor&>(tensor._base()) : tensor;
  // Autograd keeps its record of a tensor when that stops requiring a gradient.
  if (base.unsafeGetTensorImpl()->autograd_meta() == nullptr || !base.is_leaf()) return;
  add_weight(base, !base.requires_grad());
  if (!base.requires_grad()) return;
  trainable_.insert_or_assign(cell_address(base), WeakTensorImpl(base.getIntrusivePtr()));
}

void StepFinder::note_weight(const at::Tensor& tensor) { add_weight(tensor, true); }

void StepFinder::add_weight(const at::Tensor& tensor, bool is_certain) {
  const void* const cell = cell_address(tensor);
  if (cell == nullptr) return;
  const auto found = weights_.find(cell);
  if (found != weights_.end() && !found->second.tensor.expired()) {
    found->second.is_certain |= is_certain;
  } else {
    weights_.insert_or_assign(cell, Weight{WeakTensorImpl(tensor.getIntrusivePtr()), is_certain});
  }
}

// Call it once, when a step has ended.
int64_t StepFinder::frozen_bytes() {
  std::erase_if(weights_, [](const auto& entry) {
    return cell_address(at::Tensor(entry.second.tensor.lock())) != entry.first;
  });
  int64_t bytes = 0;
  for (auto& [cell, weight] : weights_) {
    if (std::exchange(weight.is_certain, true) && !counted_.contains(cell))
      bytes += static_cast<int64_t>(at::Tensor(weight.tensor.lock()).storage().nbytes());
  }
  return bytes;
}

// The gradient may be gone by the end of the graph.
void StepFinder::note_write(const at::Tensor& tensor) {
  const auto found = trainable_.find(cell_address(tensor));
  if (found == trainable_.end()) return;
  const at::Tensor parameter(found->second.lock());
  trains_ = trains_ || (parameter.defined() && parameter.grad().defined());
}

std::optional<PlannedStep> StepFinder::add(const Linearization& trace,
                                           const std::vector<StorageCell*>& cells, Cut cut) {
  // A loop with no engine may never say where an iteration ends. One has when it repeats an update.
  const bool is_in_engine = ActivityScope::current() == ActivityScope::step;
  const auto is_repeat = [&](const StorageCell* cell) {
    return trainable_.contains(cell) && counted_.contains(cell);
  };
  std::optional<PlannedStep> earlier;
  if (cut == Cut::next_step && !is_in_engine && std::ranges::any_of(cells, is_repeat)) {
    earlier = end_iteration();
    trains_ = true;
  }
  count_updates(trace, cells);
  int64_t other_bytes = counters().memory.at(cells[0]->device()).bytes;
  for (const LazyNode* buffer : trace.buffers)
    other_bytes -= buffer->payload_as<DeviceBuffer>().bytes_each();
  iteration_.push_back({program_text(trace), trace.parameter_count(), trace.replicas, other_bytes});
  const bool is_mid_step =
      cut == Cut::size || cut == Cut::next_step || (cut == Cut::read && is_in_engine);
  if (is_mid_step || (cut != Cut::step && !trains_)) return earlier;
  return end_iteration();
}

void StepFinder::count_updates(const Linearization& trace, const std::vector<StorageCell*>& cells) {
  std::unordered_set<const void*> gradients;
  // A parameter may have been given another cell for a while, as that of its copy in float32.
  std::erase_if(trainable_, [](const auto& entry) {
    return cell_address(at::Tensor(entry.second.lock())) != entry.first;
  });
  for (const auto& [cell, weak] : trainable_)
    gradients.insert(cell_address(at::Tensor(weak.lock()).grad()));

  std::unordered_set<uint64_t> arguments;
  for (const LazyNode* buffer : trace.buffers) arguments.insert(serial_of(*buffer));
  int64_t parameter_bytes = 0;
  int64_t state_bytes = 0;
  std::vector<const StorageCell*> updated;
  for (const StorageCell* cell : cells) {
    trains_ = trains_ || gradients.contains(cell);
    if (gradients.contains(cell) || !arguments.contains(cell->replaced())) continue;
    const bool is_batch = cell->contents().value.node()->split > 1;
    if (is_batch || counted_.contains(cell)) continue;
    updated.push_back(cell);
    (trainable_.contains(cell) ? parameter_bytes : state_bytes) +=
        bytes_of(cell->contents().value.type());
  }
  // Initializers write parameters too, before there is any gradient.
  if (parameter_bytes > 0 && (trains_ || !step_.programs.empty() || calls_captured_step(trace))) {
    step_.parameter_bytes += parameter_bytes;
    step_.state_bytes += state_bytes;
    counted_.insert(updated.begin(), updated.end());
    trains_ = true;
  }
}

std::optional<PlannedStep> StepFinder::end_iteration() {
  std::vector<PlannedStep::Program> programs = std::exchange(iteration_, {});
  const int64_t reads = counters().transfers_to_host;
  const auto fallbacks = counters().fallbacks;
  const int64_t earlier_reads = std::exchange(reads_, reads);
  auto earlier_fallbacks = std::exchange(fallbacks_, fallbacks);
  if (!std::exchange(trains_, false)) return std::nullopt;

  step_.host_reads += reads - earlier_reads;
  for (const auto& [name, count] : fallbacks) {
    if (count > earlier_fallbacks[name]) step_.fallbacks[name] += count - earlier_fallbacks[name];
  }
  for (PlannedStep::Program& program : programs) {
    const auto same =
        std::ranges::find(step_.programs, program.stablehlo, &PlannedStep::Program::stablehlo);
    if (same == step_.programs.end()) {
      step_.programs.push_back(std::move(program));
    } else {
      ++same->runs;
    }
  }
  if (step_.parameter_bytes == 0) return std::nullopt;
  step_.parameter_bytes += frozen_bytes();
  counted_.clear();
  return std::exchange(step_, {});
}

}  // namespace firesteel::detail::xla
