#include "firesteel/parallel/replica_sharing.h"

#include <c10/util/ScopeExit.h>

#include <mutex>

#include "firesteel/backends/xla/lazy/xla_thread.h"
#include "firesteel/backends/xla/replicas.h"
#include "firesteel/core/error.h"
#include "firesteel/core/planning.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/devices/announce.h"
#include "firesteel/devices/backend.h"
#include "firesteel/distributed/hosts.h"
#include "firesteel/io/number_text.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail {
namespace {

int64_t launched_replicas() {
  const std::string_view text = environment_variable(kReplicasVariable);
  if (text.empty()) return 1;
  if (text == "all") return all_devices;
  const int64_t count = parse_number<int64_t>(text).value_or(0);
  if (count < 1) {
    fail("replicas", "expected ", kReplicasVariable,
         " to be 'all' or a whole number of at least 1, got '", text, "'");
  }
  return count;
}

}  // namespace

// A plan is made for the slice that its command names, whatever the program asks for.
int64_t wanted_replicas(std::optional<int64_t> option) {
  static const int64_t launched = launched_replicas();
  return is_planning() ? launched : option.value_or(launched);
}

int64_t ReplicaSharing::parts_on(std::optional<c10::Device> device) const {
  const int64_t wanted = wanted_replicas(option_);
  if (wanted < 1 && wanted != all_devices) {
    fail("replicas", "expected at least 1, or fs::all_devices, got ", wanted);
  }
  if (device && device->is_xla()) {
    const int64_t count = xla::count_replicas(
        with_index(*device).index(), wanted == all_devices ? std::nullopt : std::optional(wanted),
        works_apart_from_hosts());
    static std::once_flag once;
    std::call_once(
        once, [&] { announce(*device, concat("each batch is split among ", count, " replicas")); });
    return count;
  }
  if (wanted == all_devices || is_planning() || (!device && !option_)) return 1;
  fail("replicas", "expected an XLA device for ", wanted, " replicas, got ",
       device ? device->str() : "none",
       ". Move the model to xla or tpu, set .replicas = 1, or use `firesteel launch --nproc`");
}

// `copy` may be the user's prepare_batch, whose `to(device)` has no argument for the parts.
void ReplicaSharing::upload(int64_t parts, c10::function_ref<void()> copy) const {
  // What is pending may be this host's alone, and must not join the step's program.
  if (parts > 1 && has_peer_hosts()) mark_step_boundary();
  int& current = xla::xla_thread().upload_parts;
  const int outer = std::exchange(current, static_cast<int>(parts));
  const auto restore = c10::make_scope_exit([&] { current = outer; });
  copy();
}

void ReplicaSharing::split(int64_t parts, at::Tensor& tensor) const {
  if (tensor.is_xla() && tensor.dim() > 0 && tensor.numel() > 0 && !tensor.is_complex()) {
    xla::split(tensor, parts);
  }
}

void ReplicaSharing::make_equal(at::TensorList tensors, std::string_view what) const {
  if (has_peer_hosts()) take_from_first_host(tensors, what);
}

bool ReplicaSharing::spans_hosts(std::optional<c10::Device> device) const {
  return device && device->is_xla() && has_peer_hosts() && parts_on(device) > 1;
}

}  // namespace firesteel::detail
