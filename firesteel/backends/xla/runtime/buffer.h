#pragma once

#include "firesteel/backends/xla/lazy/lazy.h"
#include "firesteel/backends/xla/runtime/client.h"
#include "firesteel/backends/xla/stablehlo/types.h"

/// Lazies that are on a device, and their way there and back.
namespace firesteel::detail::xla {

/// On which devices an array is.
struct BufferPlacement {
  DeviceIndex device;  ///< The first.
  int replicas = 1;
  bool in_parts = false;  ///< Each replica has an equal part of the rows, and not all of them.
};

class DeviceBuffer final : public Payload {
 public:
  /// One for each replica of this process. None while a step is planned, and not run.
  using Handles = c10::SmallVector<pjrt::Buffer, 1>;

  DeviceBuffer(Handles handles, const LazyType& type, BufferPlacement placement);
  ~DeviceBuffer() override;
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;

  // From a pool, as the nodes are.
  static void* operator new(size_t bytes);
  static void operator delete(void* block) noexcept;

  /// Copies a whole array to those of this process's first `replicas` that lack it. It needs the
  /// graph lock.
  void replicate(int replicas) const;

  /// Call it once a program has taken the buffer's memory. Nothing may use the buffer afterwards.
  void move_handles_to(std::vector<pjrt::Buffer>& spent) const;

  bool has_contents() const { return !handles_.empty(); }
  /// What the `local`th replica of this process holds.
  const pjrt::Buffer& on(size_t local) const {
    return local < handles_.size() ? handles_[local] : copies_.at(local - handles_.size());
  }
  DeviceIndex device() const { return device_; }
  /// How many of this process's devices hold it.
  int replicas() const { return replicas_; }
  int64_t bytes_each() const { return bytes_each_; }
  /// From 1. Unlike an address, it is never used again.
  uint64_t serial() const { return serial_; }

 private:
  void count_bytes(size_t first, int64_t bytes) const;

  mutable Handles handles_;  // Unchanged while it can be read, since a read does not hold the lock.
  mutable std::vector<pjrt::Buffer> copies_;
  DeviceIndex device_;
  mutable int replicas_;
  int64_t bytes_each_;
  uint64_t serial_;
};

inline bool is_buffer(const Lazy& value) {
  return value.node()->kind == LazyNode::LazyKind::buffer;
}

inline uint64_t serial_of(const LazyNode& buffer) {
  return buffer.payload_as<DeviceBuffer>().serial();
}

int64_t bytes_of(const LazyType& type);

/// Whether a device can hold this dtype.
bool is_storable(ScalarType dtype);
stablehlo::RankedType to_tensor_type(const LazyType& type);

/// The type of the buffer that holds a value. On a TPU, a 64-bit integer is its low and its high
/// word along a last dimension. The compiler would split it so itself, but with calls that leave it
/// unable to estimate the program's time.
LazyType stored_type(const LazyType& type);

Lazy adopt_buffer(DeviceBuffer::Handles handles, const LazyType& type, BufferPlacement placement);

/// `data` is the whole array, row-major, in both directions.
Lazy upload(const LazyType& type, const void* data, BufferPlacement placement);
void download(const LazyNode& buffer, void* data);

/// How PJRT's driver uploads. Others call `upload`.
DeviceBuffer::Handles copy_to_devices(const LazyType& type, const void* data,
                                      BufferPlacement placement);

}  // namespace firesteel::detail::xla
