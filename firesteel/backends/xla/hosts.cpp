#include "firesteel/backends/xla/hosts.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include "firesteel/backends/xla/aten/storage.h"
#include "firesteel/backends/xla/lazy/math.h"
#include "firesteel/backends/xla/lazy/shape.h"
#include "firesteel/backends/xla/lazy/structured.h"
#include "firesteel/backends/xla/runtime/buffer.h"
#include "firesteel/backends/xla/runtime/cell.h"
#include "firesteel/backends/xla/runtime/constants_check.h"
#include "firesteel/backends/xla/runtime/counters.h"
#include "firesteel/backends/xla/runtime/replicas.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/core/tensors/generator_state.h"
#include "firesteel/io/launch/placement.h"

namespace firesteel::detail::xla {
namespace {

// A program of its own, which takes nothing along that is pending. It needs the graph lock.
at::Tensor launch_on_all_hosts(const Lazy& result) {
  const ActivityScope by_design(ActivityScope::other);
  const Linearization::Root root{result.node(), 0};
  const Lazies outputs = PendingGraph::of(0).executor().run({root, 0}, Cut::read);
  at::Tensor tensor = new_tensor(0, result.dtype(), result.shape());
  cell_of(tensor).set({outputs[0], {}});
  return tensor;
}

// A row of `words` for each device of the slice. Each host sends only those of its own devices.
Lazy upload_rows(const void* rows, int64_t words) {
  const int devices = most_replicas(0);
  return upload({c10::kInt, {devices, words}}, rows, {0, devices, /*in_parts=*/true});
}

ScalarType bits_of(ScalarType dtype) {
  const size_t bytes = c10::elementSize(dtype);
  return bytes == 4 ? c10::kInt : bytes == 2 ? c10::kShort : c10::kChar;
}

}  // namespace

std::optional<int> host_index() {
  if (!client_is_started()) return std::nullopt;
  const auto& [ids, own] = std::tie(client().all_ids(), client().devices());
  return ids.size() > own.size() ? std::optional(own[0].description.process) : std::nullopt;
}

std::function<std::vector<int64_t>()> start_gather(std::span<const int64_t> own) {
  const GraphLock lock(graph_mutex());
  const int devices = most_replicas(0);
  std::vector<int64_t> rows;
  for (int i = 0; i < devices; ++i) rows.insert(rows.end(), own.begin(), own.end());
  const Lazy parts = upload_rows(rows.data(), 2 * std::ssize(own));
  // Not `cpu()`, which would also wait for the checks of the newest step.
  return [all = launch_on_all_hosts(split_rows(parts, devices)), count = rows.size()] {
    std::vector<int64_t> numbers(count);
    download(*cell_of(all).contents().value.node(), numbers.data());
    return numbers;
  };
}

// Each device adds its own row to a sum of integers, and all rows but one are zeros.
at::Tensor vector_of_first_host(const at::Tensor& own) {
  const at::Tensor here = own.to(c10::Device(c10::kXLA, 0)).clone();
  const GraphLock lock(graph_mutex());
  cell_of(here).compute();
  const int devices = most_replicas(0);
  std::vector<int32_t> sends(devices);
  sends.at(replicas_of(0, devices).local[0]) = host_index() == 0 ? 1 : 0;
  const Shape all{devices, own.numel()};
  const ScalarType bits = bits_of(own.scalar_type());
  const Lazy words = broadcast_to(bitcast(read(here), bits).to(c10::kInt), all);
  const Lazy rows = split_rows(words * broadcast_to(upload_rows(sends.data(), 1), all), devices);
  return launch_on_all_hosts(bitcast(reduce_sum(rows, {0}).to(bits), own.scalar_type()));
}

// A host that has used its devices may be here alone.
void share_first_seed() {
  if (!host_index() || placement().world_size > 1) return;
  if (counters().transfers_to_device > 0 || counters().executions > 0) return;
  const at::Generator& generator = at::detail::getDefaultCPUGenerator();
  const at::Tensor state = vector_of_first_host(generator_state(generator).view(at::kInt));
  set_generator_state(generator, state.cpu().view(at::kByte));
}

void end_shared_work() {
  const GraphLock lock(graph_mutex());
  PendingGraph::of(0).gather_from_hosts();
  PendingGraph::of(0).end(Cut::step);
}

WorkDigests take_work_digests() {
  const GraphLock lock(graph_mutex());
  SharedWork& work = shared_work();
  WorkDigests digests{.programs = static_cast<int64_t>(std::exchange(work.programs, {}).low),
                      .constants = static_cast<int64_t>(take_constants_digest())};
  if (work.batch && !work.batch->empty()) {
    digests.inputs = static_cast<int64_t>(work.batch->front());
    digests.targets = static_cast<int64_t>(work.batch->back());
    work.batch.reset();
  }
  return digests;
}

void watch_next_batch() {
  const GraphLock lock(graph_mutex());
  if (!shared_work().batch) shared_work().batch.emplace();
}

}  // namespace firesteel::detail::xla
