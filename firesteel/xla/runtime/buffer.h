#pragma once

#include <optional>

#include "firesteel/xla/graph/value.h"
#include "firesteel/xla/runtime/client.h"
#include "firesteel/xla/stablehlo/types.h"

/// Values that are on a device, and their way there and back.
namespace firesteel::detail::xla {

struct DeviceBuffer : Payload {
  DeviceBuffer(std::optional<pjrt::Buffer> held, DeviceIndex on, int64_t size);
  ~DeviceBuffer() override;
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;

  std::optional<pjrt::Buffer> buffer;  ///< Empty while a step is planned, and not run.
  DeviceIndex device;
  int64_t bytes;
  uint64_t serial;  ///< From 1. Unlike an address, it is never used again.
};

inline bool is_buffer(const Value& value) { return value.node()->kind == Node::Kind::buffer; }

inline uint64_t serial_of(const Node& buffer) { return buffer.payload_as<DeviceBuffer>().serial; }

int64_t bytes_of(const Type& type);

/// Whether a device can hold this dtype.
bool is_storable(ScalarType dtype);
stablehlo::TensorType to_tensor_type(const Type& type);

Value adopt_buffer(std::optional<pjrt::Buffer> buffer, const Type& type, DeviceIndex device);

/// `data` is row-major in both directions.
Value upload(const Type& type, const void* data, DeviceIndex device);
void download(const Value& buffer, void* data);

}  // namespace firesteel::detail::xla
