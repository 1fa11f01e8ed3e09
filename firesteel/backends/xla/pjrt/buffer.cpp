#include "firesteel/backends/xla/pjrt/buffer.h"

#include <numeric>
#include <vector>

namespace firesteel::detail::xla::pjrt {
namespace {

constexpr std::string_view kCopyToHost = "copy a tensor to the host";

}  // namespace

void DeviceEvent::await(std::string_view action) const {
  if (!event_) {
    return;
  }
  const Plugin& plugin = *event_.get_deleter().plugin;
  auto args = make_args<PJRT_Event_Await_Args>();
  args.event = event_.get();
  plugin.check(plugin.api().PJRT_Event_Await(&args), action);
}

bool DeviceEvent::is_ready() const {
  if (!event_) return true;
  const Plugin& plugin = *event_.get_deleter().plugin;
  auto args = make_args<PJRT_Event_IsReady_Args>();
  args.event = event_.get();
  return plugin.succeeded(plugin.api().PJRT_Event_IsReady(&args)) && args.is_ready;
}

// A buffer whose computation failed has no memory, and not every way to copy checks for that.
void Buffer::await_contents() const {
  auto args = make_args<PJRT_Buffer_ReadyEvent_Args>();
  args.buffer = get();
  plugin().check(plugin().api().PJRT_Buffer_ReadyEvent(&args), kCopyToHost);
  DeviceEvent(plugin(), args.event).await("compute a tensor");
}

void Buffer::copy_to_host(size_t rank, std::span<std::byte> destination) const {
  await_contents();

  std::vector<int64_t> minor_to_major(rank);
  std::iota(minor_to_major.rbegin(), minor_to_major.rend(), 0);
  auto row_major = make_args<PJRT_Buffer_MemoryLayout>();
  row_major.type = PJRT_Buffer_MemoryLayout_Type_Tiled;
  row_major.tiled = make_args<PJRT_Buffer_MemoryLayout_Tiled>();
  row_major.tiled.minor_to_major = minor_to_major.data();
  row_major.tiled.minor_to_major_size = rank;

  auto args = make_args<PJRT_Buffer_ToHostBuffer_Args>();
  args.src = get();
  args.host_layout = &row_major;
  args.dst = destination.data();
  args.dst_size = destination.size();
  plugin().check(plugin().api().PJRT_Buffer_ToHostBuffer(&args), kCopyToHost);
  DeviceEvent(plugin(), args.event).await(kCopyToHost);
}

Buffer Buffer::copy_to(PJRT_Device* device) const {
  auto args = make_args<PJRT_Buffer_CopyToDevice_Args>();
  args.buffer = get();
  args.dst_device = device;
  plugin().check(plugin().api().PJRT_Buffer_CopyToDevice(&args), "copy a tensor to a replica");
  return {plugin(), args.dst_buffer};
}

}  // namespace firesteel::detail::xla::pjrt
