#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Device.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "firesteel/core/api.h"
#include "firesteel/devices/properties.h"

namespace firesteel::detail {

class Replayer;

/// Whether a machine has a back end's devices.
enum class Presence : uint8_t {
  absent,
  present,      ///< A program gets one by naming it.
  accelerator,  ///< `fs::device("auto")` may choose one too.
};

/// All that the library asks of one type of device. Each folder of backends/ fills it once, in its
/// backend.cpp. The defaults suit a device that LibTorch drives, and that runs each operator when
/// it is called. An `index` names a device that exists, and is ignored on the CPU.
class FIRESTEEL_API Backend {
 public:
  explicit Backend(c10::DeviceType type) : type_(type) {}
  virtual ~Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  c10::DeviceType type() const { return type_; }

  // Finding devices.

  /// Does not start a TPU, since that would lock other processes out of it.
  virtual Presence presence() const;
  /// The devices for an error message, as in "cuda:0 to cuda:3", or "". Does not start a TPU.
  virtual std::string summary() const;
  /// Starts the back end and counts its devices. Throws, with the fix, if it cannot start.
  virtual int count() const;
  /// What `fs::device(name)` returns. `index` is the number after the colon, or -1.
  virtual c10::Device choose(std::string_view name, c10::DeviceIndex index) const;

  // Describing them.

  virtual DeviceProperties properties(c10::DeviceIndex index) const = 0;
  /// Does not wait for the device.
  virtual MemoryInfo memory(c10::DeviceIndex index) const = 0;
  /// The devices whose memory is reported with that of `device`, itself among them. By default
  /// there is no other, since asking about another GPU would take some of its memory for a context.
  virtual std::vector<c10::Device> reported_with(c10::Device device) const { return {device}; }
  /// The floating-point operations launched so far, or 0 if the back end does not count them.
  virtual double launched_flops(c10::DeviceIndex /*index*/) const { return 0; }

  // Running on them.

  /// Whether operators are collected and compiled as one program, whose compiler fuses them and
  /// chooses the layouts.
  virtual bool is_lazy() const { return false; }
  /// Whether operators wait their turn on a stream, as a GPU's do. A non-blocking copy to the host
  /// then has its values only after `wait`.
  virtual bool has_streams() const { return false; }
  /// False if nothing runs, as under `firesteel plan`. Every read from the device then gives zero.
  virtual bool holds_values() const { return true; }
  /// Names a model's weights, so that a plan can tell those that never train from data.
  virtual void note_weights(const std::vector<at::Tensor>& /*weights*/) const {}
  /// A number for the last write to the tensor's storage, by any means. No other write to any
  /// storage has it. Empty where memory can be written through a pointer, so that nothing can tell.
  virtual std::optional<uint64_t> last_write(const at::Tensor& /*tensor*/) const { return {}; }
  /// Launches the operators that a lazy back end has collected, and does not wait for them.
  virtual void sync(c10::DeviceIndex /*index*/) const {}
  /// Launches what is collected, and blocks until all work on the device is done.
  virtual void wait(c10::DeviceIndex index) const;
  /// Sends `tensor` on its way to the host. The result gives that copy, and need not wait for work
  /// that was launched after this call.
  virtual std::function<at::Tensor()> read_later(const at::Tensor& tensor) const {
    return [tensor] { return tensor.cpu(); };
  }
  /// Tensors with the values of `tensors`, which are all on one device. A compiler cannot start
  /// work on any of them before all of `tensors` exist. Where they are copies, autograd does not
  /// know them.
  virtual std::vector<at::Tensor> barrier(const std::vector<at::Tensor>& tensors) const {
    return tensors;
  }

  /// What turns a trainer's captured steps into replays (devices/replay.h), or null if the back end
  /// has none. `is_tuned` allows Firesteel's own kernels, which round differently from LibTorch's.
  virtual std::unique_ptr<Replayer> make_replayer(c10::DeviceIndex index, bool is_tuned) const;

  // Sending batches to them.

  /// A loader's worker calls this with a batch that it has loaded ahead. It may replace tensors by
  /// their copies on the device. The rest are copied when the batch is taken.
  virtual void send_ahead(const std::vector<at::Tensor*>& /*batch*/,
                          c10::DeviceIndex /*index*/) const {}
  /// The thread that takes the batch calls this for each tensor that is on the device already.
  virtual void receive(const at::Tensor& /*tensor*/) const {}

  // Their random numbers.

  /// The devices that have a default generator of their own. There are none if the back end draws
  /// from the CPU's.
  virtual std::vector<c10::Device> devices_with_generators() const { return {}; }
  /// False only if this process has not used the device, and so cannot have drawn on it.
  virtual bool may_have_drawn(c10::DeviceIndex /*index*/) const { return true; }

 private:
  c10::DeviceType type_;
};

/// The back end of `type`. A type that has none in backends/, such as MPS, gets the defaults above.
FIRESTEEL_API const Backend& backend_of(c10::DeviceType type);
inline const Backend& backend_of(c10::Device device) { return backend_of(device.type()); }

/// Those of backends/, in LibTorch's order of types: CPU, CUDA, XLA.
FIRESTEEL_API std::vector<const Backend*> backends();

/// Whether `type` is that of one of `backends()`.
bool has_backend(c10::DeviceType type);

/// A back end calls this while the library loads, with an object that is never destroyed.
FIRESTEEL_API bool register_backend(const Backend* backend);

/// `device`, with this thread's current index if it has none. The CPU stays without one.
c10::Device with_index(c10::Device device);

/// Throws "'NAME' is not available", then `reason`, then the devices that this machine has.
[[noreturn]] void fail_missing_device(std::string_view name, std::string_view reason = "");

}  // namespace firesteel::detail
