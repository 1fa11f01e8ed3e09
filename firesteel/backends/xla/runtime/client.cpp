#include "firesteel/backends/xla/runtime/client.h"

#include <algorithm>
#include <future>

#include "firesteel/backends/xla/lazy/xla_thread.h"
#include "firesteel/backends/xla/pjrt/discovery.h"
#include "firesteel/backends/xla/runtime/counters.h"
#include "firesteel/backends/xla/runtime/driver.h"
#include "firesteel/backends/xla/tpu/host.h"
#include "firesteel/core/error.h"
#include "firesteel/devices/gpus.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail::xla {
namespace {

std::atomic<bool> client_started{false};

// Says what is being waited for, if that takes long.
class SlowStartNotice {
 public:
  explicit SlowStartNotice(const std::filesystem::path& plugin)
      : watcher_(std::async(std::launch::async, [plugin, done = done_.get_future()] {
          for (int waited = 0, more = 3;
               done.wait_for(std::chrono::seconds(more)) == std::future_status::timeout;
               more *= 3) {
            waited += more;
            warn("xla: waiting for ", plugin.string(), " to start its devices (", waited,
                 " s so far). A TPU can take a minute; a slice of several hosts also waits until "
                 "this program runs on all of them");
          }
        })) {}
  ~SlowStartNotice() { done_.set_value(); }
  SlowStartNotice(const SlowStartNotice&) = delete;
  SlowStartNotice& operator=(const SlowStartNotice&) = delete;

 private:
  std::promise<void> done_;
  std::future<void> watcher_;
};

void explain_tpu_failure(const Error& error) {
  const auto chips = tpu_chips();
  if (const auto holder = tpu_holder()) {
    fail("xla", "the TPU", chips.empty() ? "" : concat(' ', chips[0]->version),
         " is in use by process ", *holder, ". End that process (`kill ", *holder,
         "`), or give each process its own chips with TPU_VISIBLE_CHIPS");
  }
  if (chips.empty() &&
      std::string_view(error.what()).find("device found") != std::string_view::npos) {
    fail("xla",
         "this machine has no TPU chip. Run on a TPU VM, or unset PJRT_DEVICE to run XLA on the "
         "CPU; ",
         "`firesteel plan` checks a program for a TPU without one");
  }
}

void explain_gpu_failure(const Error& error) {
  if (!driver_gpus().empty()) return;
  fail(
      "xla",
      "NVIDIA's driver shows no GPU to this process; `nvidia-smi` and CUDA_VISIBLE_DEVICES tell "
      "why. Unset PJRT_DEVICE to run XLA on the CPU; `firesteel plan --gpu` checks a program for a "
      "GPU without one. The cause: ",
      error.what());
}

const pjrt::PluginClient* start_client() {
  const pjrt::PluginChoice choice = pjrt::choose_plugin();
  const bool may_be_tpu = choice.platform == "tpu" || choice.platform.empty();
  std::optional<SlowStartNotice> notice;
  if (may_be_tpu) notice.emplace(choice.path);
  try {
    const auto* const started =
        new pjrt::PluginClient(pjrt::Plugin::load(choice.path), choice.options);
    client_started = true;
    return started;
  } catch (const Error& error) {
    if (may_be_tpu) explain_tpu_failure(error);
    if (choice.platform == "cuda") explain_gpu_failure(error);
    throw;
  }
}

}  // namespace

const pjrt::PluginClient& client() {
  static const pjrt::PluginClient* const instance = start_client();
  return *instance;
}

bool client_is_started() { return client_started; }

const std::vector<DeviceProperties>& device_properties() {
  static const auto* const all = new std::vector(driver().list_devices());
  return *all;
}

int device_count() { return std::min(static_cast<int>(device_properties().size()), kMostDevices); }

bool is_accelerator() {
  static const bool answer = device_properties().at(0).platform != "cpu";
  return answer;
}

bool is_tpu() {
  static const bool answer = device_properties().at(0).platform == "tpu";
  return answer;
}

const pjrt::Device& device_at(DeviceIndex index) { return client().devices().at(index); }

DeviceIndex& current_device() { return xla_thread().device; }

}  // namespace firesteel::detail::xla
