#include "firesteel/backends/xla/runtime/buffer.h"

#include <c10/util/accumulate.h>

#include <algorithm>
#include <cstring>

#include "firesteel/backends/xla/lazy/node_pool.h"
#include "firesteel/backends/xla/lazy/row_padding.h"
#include "firesteel/backends/xla/runtime/counters.h"
#include "firesteel/backends/xla/runtime/driver.h"
#include "firesteel/backends/xla/runtime/replicas.h"
#include "firesteel/backends/xla/runtime/uploads.h"
#include "firesteel/devices/activity.h"

namespace firesteel::detail::xla {
namespace {

constinit BlockPool buffer_pool;
using Element = stablehlo::ElementType;

std::atomic<uint64_t> buffers_made{0};

struct DtypeSpelling {
  ScalarType dtype;
  Element element;
  PJRT_Buffer_Type pjrt;
};

constexpr auto kSpellings = std::to_array<DtypeSpelling>({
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

const DtypeSpelling& spelling_of(ScalarType dtype) {
  const auto* const found = std::ranges::find(kSpellings, dtype, &DtypeSpelling::dtype);
  if (found == kSpellings.end()) fail("xla", "the device cannot hold the dtype ", dtype);
  return *found;
}

int64_t bytes_of_part(LazyType type, int parts) {
  type.shape[0] = even_rows(type.shape[0], parts) / parts;
  return bytes_of(type);
}

}  // namespace

DeviceBuffer::DeviceBuffer(Handles handles, const LazyType& type, BufferPlacement placement)
    : handles_(std::move(handles)),
      device_(placement.device),
      replicas_(has_contents() ? static_cast<int>(handles_.size()) : placement.replicas),
      bytes_each_(placement.in_parts ? bytes_of_part(type, placement.replicas) : bytes_of(type)),
      serial_(++buffers_made) {
  ++counters().live_buffers;
  count_bytes(0, bytes_each_);
}

void* DeviceBuffer::operator new(size_t bytes) {
  void* const block = buffer_pool.take();
  return block != nullptr ? block : ::operator new(bytes);
}

void DeviceBuffer::operator delete(void* block) noexcept {
  if (!buffer_pool.keep(block)) ::operator delete(block);
}

DeviceBuffer::~DeviceBuffer() {
  --counters().live_buffers;
  count_bytes(0, -bytes_each_);
}

void DeviceBuffer::count_bytes(size_t first, int64_t bytes) const {
  const size_t held = std::max<size_t>(handles_.size() + copies_.size(), 1);
  for (size_t i = first; i < held; ++i) counters().memory.at(device_ + i).bytes += bytes;
}

void DeviceBuffer::replicate(int replicas) const {
  for (; replicas_ < replicas; ++replicas_) {
    copies_.push_back(handles_[0].copy_to(client().devices().at(device_ + replicas_).handle));
    count_bytes(replicas_, bytes_each_);
  }
}

// The emptied handles stay, since the destructor counts them.
void DeviceBuffer::move_handles_to(std::vector<pjrt::Buffer>& spent) const {
  std::ranges::move(handles_, std::back_inserter(spent));
  std::ranges::move(copies_, std::back_inserter(spent));
}

int64_t bytes_of(const LazyType& type) {
  return c10::multiply_integers(type.shape) * static_cast<int64_t>(c10::elementSize(type.dtype));
}

bool is_storable(ScalarType dtype) {
  return std::ranges::find(kSpellings, dtype, &DtypeSpelling::dtype) != kSpellings.end();
}

stablehlo::RankedType to_tensor_type(const LazyType& type) {
  return {spelling_of(type.dtype).element, {type.shape.begin(), type.shape.end()}};
}

LazyType stored_type(const LazyType& type) {
  if ((type.dtype != c10::kLong && type.dtype != c10::kUInt64) || !is_tpu()) return type;
  LazyType words{c10::kUInt32, type.shape};
  words.shape.push_back(2);
  return words;
}

Lazy adopt_buffer(DeviceBuffer::Handles handles, const LazyType& type, BufferPlacement placement) {
  auto node = new_node(LazyNode::LazyKind::buffer, OpForm("buffer"), type.dtype, type.shape);
  node->payload = std::make_unique<DeviceBuffer>(std::move(handles), type, placement);
  if (placement.in_parts) node->split = placement.replicas;
  return Lazy(std::move(node));
}

Lazy upload(const LazyType& type, const void* data, BufferPlacement placement) {
  ++counters().transfers_to_device;
  return adopt_buffer(driver().upload(type, data, placement), type, placement);
}

DeviceBuffer::Handles copy_to_devices(const LazyType& type, const void* data,
                                      BufferPlacement placement) {
  LazyType part = stored_type(type);
  if (placement.in_parts) part.shape[0] /= placement.replicas;
  const int64_t bytes = bytes_of(part);
  c10::SmallVector<const std::byte*, 8> sources;
  for (const int64_t replica : replicas_of(placement.device, placement.replicas).local) {
    Counters::Memory& memory = counters().memory.at(placement.device + sources.size());
    memory.peak = std::max(memory.peak.load(), memory.bytes + bytes);
    sources.push_back(static_cast<const std::byte*>(data) +
                      (placement.in_parts ? replica * bytes : 0));
  }
  return start_uploads({placement.device, spelling_of(part.dtype).pjrt, part.shape,
                        static_cast<size_t>(bytes), sources});
}

void download(const LazyNode& buffer, void* data) {
  const DeviceActivityScope activity(DeviceActivity::read);
  const auto& held = buffer.payload_as<DeviceBuffer>();
  if (!held.has_contents()) {
    std::memset(data, 0, bytes_of(buffer.type));
    return;
  }
  const auto bytes = static_cast<size_t>(held.bytes_each());
  const size_t rank = stored_type(buffer.type).shape.size();
  std::span rest(static_cast<std::byte*>(data), bytes_of(buffer.type));
  size_t part = 0;
  for (; !rest.empty() && rest.size() >= bytes; rest = rest.subspan(bytes))
    held.on(part++).copy_to_host(rank, rest.first(bytes));
  if (rest.empty()) return;
  std::vector<std::byte> padded(bytes);
  held.on(part).copy_to_host(rank, padded);
  std::memcpy(rest.data(), padded.data(), rest.size());
}

}  // namespace firesteel::detail::xla
