#include "firesteel/xla/runtime/buffer.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <cstring>

#include "firesteel/core/planning.h"
#include "firesteel/devices/xla_activity.h"
#include "firesteel/xla/runtime/counters.h"

namespace firesteel::detail::xla {
namespace {

using Element = stablehlo::ElementType;

std::atomic<uint64_t> buffers_made{0};

struct Spelling {
  ScalarType dtype;
  Element element;
  PJRT_Buffer_Type pjrt;
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {c10::kFloat, Element::f32, PJRT_Buffer_Type_F32},
    {c10::kLong, Element::i64, PJRT_Buffer_Type_S64},
    {c10::kInt, Element::i32, PJRT_Buffer_Type_S32},
    {c10::kBool, Element::i1, PJRT_Buffer_Type_PRED},
    {c10::kBFloat16, Element::bf16, PJRT_Buffer_Type_BF16},
    {c10::kHalf, Element::f16, PJRT_Buffer_Type_F16},
    {c10::kDouble, Element::f64, PJRT_Buffer_Type_F64},
    {c10::kChar, Element::i8, PJRT_Buffer_Type_S8},
    {c10::kShort, Element::i16, PJRT_Buffer_Type_S16},
    {c10::kByte, Element::ui8, PJRT_Buffer_Type_U8},
    {c10::kUInt16, Element::ui16, PJRT_Buffer_Type_U16},
    {c10::kUInt32, Element::ui32, PJRT_Buffer_Type_U32},
    {c10::kUInt64, Element::ui64, PJRT_Buffer_Type_U64},
    {c10::kFloat8_e4m3fn, Element::f8e4m3fn, PJRT_Buffer_Type_F8E4M3FN},
    {c10::kFloat8_e5m2, Element::f8e5m2, PJRT_Buffer_Type_F8E5M2},
    {c10::kComplexFloat, Element::c64, PJRT_Buffer_Type_C64},
    {c10::kComplexDouble, Element::c128, PJRT_Buffer_Type_C128},
});

const Spelling& spelling_of(ScalarType dtype) {
  const auto* const found = std::ranges::find(kSpellings, dtype, &Spelling::dtype);
  if (found == kSpellings.end()) fail("xla", "the device cannot hold the dtype ", dtype);
  return *found;
}

}  // namespace

DeviceBuffer::DeviceBuffer(std::optional<pjrt::Buffer> held, DeviceIndex on, int64_t size)
    : buffer(std::move(held)), device(on), bytes(size), serial(++buffers_made) {
  ++counters().live_buffers;
  counters().memory.at(device).bytes += bytes;
}

DeviceBuffer::~DeviceBuffer() {
  --counters().live_buffers;
  counters().memory.at(device).bytes -= bytes;
}

int64_t bytes_of(const Type& type) {
  return c10::multiply_integers(type.shape) * static_cast<int64_t>(c10::elementSize(type.dtype));
}

bool is_storable(ScalarType dtype) {
  return std::ranges::find(kSpellings, dtype, &Spelling::dtype) != kSpellings.end();
}

stablehlo::TensorType to_tensor_type(const Type& type) {
  return {spelling_of(type.dtype).element, {type.shape.begin(), type.shape.end()}};
}

Value adopt_buffer(std::optional<pjrt::Buffer> buffer, const Type& type, DeviceIndex device) {
  auto node = std::make_unique<Node>(Node::Kind::buffer, OpForm("buffer"), type.dtype, type.shape);
  node->payload = std::make_unique<DeviceBuffer>(std::move(buffer), device, bytes_of(type));
  return Value(std::move(node));
}

Value upload(const Type& type, const void* data, DeviceIndex device) {
  ++counters().transfers_to_device;
  if (is_planning()) return adopt_buffer(std::nullopt, type, device);
  Counters::Memory& memory = counters().memory.at(device);
  memory.peak = std::max(memory.peak.load(), memory.bytes + bytes_of(type));
  return adopt_buffer(
      client().upload(device_at(device), spelling_of(type.dtype).pjrt, type.shape, data), type,
      device);
}

void download(const Value& buffer, void* data) {
  const XlaActivityScope activity(XlaActivity::read);
  const auto& held = buffer.node()->payload_as<DeviceBuffer>();
  if (held.buffer) {
    held.buffer->copy_to_host(buffer.rank(),
                              {static_cast<std::byte*>(data), static_cast<size_t>(held.bytes)});
  } else {
    std::memset(data, 0, held.bytes);
  }
}

}  // namespace firesteel::detail::xla
