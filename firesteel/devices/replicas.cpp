#include "firesteel/devices/replicas.h"

#include <charconv>
#include <cstdlib>
#include <mutex>

#include "firesteel/backends/xla/replicas.h"
#include "firesteel/core/error.h"
#include "firesteel/core/planning.h"
#include "firesteel/devices/announce.h"
#include "firesteel/devices/backend.h"

namespace firesteel::detail {
namespace {

thread_local int64_t upload_parts = 1;

int64_t launched_replicas() {
  const char* const set = std::getenv(kReplicasVariable);  // NOLINT(concurrency-mt-unsafe)
  const std::string_view text = set != nullptr && *set != '\0' ? set : "1";
  if (text == "all") return all_devices;
  int64_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  if (error != std::errc() || end != text.end() || count < 1) {
    fail("replicas", "expected ", kReplicasVariable,
         " to be 'all' or a whole number of at least 1, got '", text, "'");
  }
  return count;
}

}  // namespace

int64_t count_replicas(std::optional<int64_t> option, std::optional<c10::Device> device) {
  static const int64_t launched = launched_replicas();
  const int64_t wanted = is_planning() ? launched : option.value_or(launched);
  if (wanted == 1) return 1;
  if (wanted < 1 && wanted != all_devices) {
    fail("replicas", "expected at least 1, or fs::all_devices, got ", wanted);
  }
  if (device && device->is_xla()) {
    const int64_t count = xla::count_replicas(
        with_index(*device).index(), wanted == all_devices ? std::nullopt : std::optional(wanted));
    static std::once_flag once;
    std::call_once(once,
                   [&] { announce(concat("each batch is split among ", count, " replicas")); });
    return count;
  }
  if (wanted == all_devices || is_planning() || (!device && !option)) return 1;
  fail("replicas", "expected an XLA device for ", wanted, " replicas, got ",
       device ? device->str() : "none",
       ". Move the model to xla or tpu, set .replicas = 1, or use `firesteel launch --nproc`");
}

void split_among(int64_t replicas, at::Tensor& tensor) {
  if (tensor.is_xla() && tensor.dim() > 0 && tensor.numel() > 0 && !tensor.is_complex()) {
    xla::split(tensor, replicas);
  }
}

bool replicas_agree(const at::Tensor& numbers, c10::Device device) {
  const SplitUploads in_parts(numbers.size(0));
  at::Tensor rows = numbers.to(device);
  split_among(numbers.size(0), rows);
  return rows.min().eq(rows.max()).item<bool>();
}

SplitUploads::SplitUploads(int64_t replicas) : outer_(std::exchange(upload_parts, replicas)) {}
SplitUploads::~SplitUploads() { upload_parts = outer_; }
int64_t SplitUploads::current() { return upload_parts; }

}  // namespace firesteel::detail
