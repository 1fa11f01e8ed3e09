#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <vector>

#include "firesteel/backends/xla/runtime/buffer.h"
#include "firesteel/backends/xla/runtime/cell.h"
#include "firesteel/backends/xla/runtime/replicas.h"

namespace firesteel::detail::xla {

/// What lies below the lazy graphs: the devices, their memory, and the running of programs. A
/// process has one driver. It is PJRT's, or under `firesteel plan` the one in planning/, which runs
/// nothing. The code above it is the same for both.
class Driver {
 public:
  Driver() = default;
  virtual ~Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;

  /// Whether the devices are known. If not, asking about them starts a plugin.
  virtual bool knows_devices() const = 0;
  /// False if buffers have types and no contents. A read of one gives zeros.
  virtual bool holds_values() const = 0;

  /// This process's devices. Use `device_properties()`, which keeps the answer.
  virtual std::vector<DeviceProperties> list_devices() const = 0;
  /// The number of devices on all hosts.
  virtual int count_all_devices() const = 0;
  /// The devices of `count` replicas, which exist. Use `replicas_of`, which checks that.
  virtual Replicas find_replicas(DeviceIndex first, int count) const = 0;
  /// Nothing if the platform keeps none.
  virtual std::optional<pjrt::MemoryStats> memory_stats(DeviceIndex index) const = 0;

  /// Copies a whole row-major array to the devices of `placement`.
  virtual DeviceBuffer::Handles upload(const LazyType& type, const void* data,
                                       BufferPlacement placement) = 0;

  // These need the graph lock.

  /// Launches `trace`, whose roots are the values of `cells`, and returns its outputs without
  /// waiting for them.
  virtual Lazies run(const Linearization& trace, const std::vector<StorageCell*>& cells,
                     Cut cut) = 0;
  /// Called for each tensor that an operator reads, and before each write to one.
  virtual void note_read(const at::Tensor& /*tensor*/) {}
  virtual void note_write(const at::Tensor& /*tensor*/) {}
  /// Called for each parameter of a trainer's model, when a run begins.
  virtual void note_weight(const at::Tensor& /*tensor*/) {}
};

/// The process's driver. Asking for it starts nothing.
Driver& driver();

/// Puts `other`, which is never destroyed, in the place of PJRT's driver. Call it while the library
/// loads, before any use of the device.
void install_driver(Driver* other);

}  // namespace firesteel::detail::xla
