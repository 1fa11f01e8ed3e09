// Facts about a GPU come from the driver, which is loaded at run time, and from LibTorch's
// allocator, so building needs no CUDA toolkit.

#include "firesteel/devices/backend.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <c10/core/CachingDeviceAllocator.h>
#include <c10/core/Event.h>
#include <c10/core/StreamGuard.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/VirtualGuardImpl.h>

#include <map>

#include "firesteel/backends/cuda/replayer.h"
#include "firesteel/devices/gpus.h"
#include "firesteel/io/launch/placement.h"

namespace firesteel::detail {
namespace {

// One for each device, since the allocator reuses a batch's memory only on the stream that it had.
c10::Stream copying_stream(c10::Device device) {
  static auto* const streams = new std::map<c10::DeviceIndex, c10::Stream>;
  static std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (!streams->contains(device.index())) {
    streams->emplace(device.index(),
                     c10::impl::VirtualGuardImpl(c10::kCUDA).getStreamFromGlobalPool(device));
  }
  return streams->at(device.index());
}

class CudaBackend final : public Backend {
 public:
  CudaBackend() : Backend(c10::kCUDA) {}

  // Each rank of a job gets its own GPU. That becomes the current one, so that no rank makes a
  // context on another's. A launcher that shows each process one GPU has chosen already.
  c10::Device choose(std::string_view name, c10::DeviceIndex index) const override {
    if (index >= 0 || placement().world_size == 1) return Backend::choose(name, index);
    const c10::Device own = Backend::choose(
        name, static_cast<c10::DeviceIndex>(count() > 1 ? placement().local_rank : 0));
    c10::impl::getDeviceGuardImpl(c10::kCUDA)->setDevice(own);
    return own;
  }

  DeviceProperties properties(c10::DeviceIndex index) const override {
    DeviceProperties found = driver_gpus().at(index);
    found.name = c10::Device(c10::kCUDA, index).str();
    return found;
  }

  MemoryInfo memory(c10::DeviceIndex index) const override {
    at::globalContext().lazyInitDevice(c10::kCUDA);
    c10::DeviceAllocator* const allocator = c10::getDeviceAllocator(c10::kCUDA);
    const auto stats = allocator->getDeviceStats(index);
    const auto& allocated = stats.allocated_bytes[0];
    const auto [unclaimed, total] = allocator->getMemoryInfo(index);
    // What LibTorch has cached and does not use is free for the next tensor.
    return {.device = c10::Device(c10::kCUDA, index).str(),
            .used = allocated.current,
            .free = static_cast<int64_t>(unclaimed) + stats.reserved_bytes[0].current -
                    allocated.current,
            .total = static_cast<int64_t>(total),
            .peak = allocated.peak};
  }

  bool has_streams() const override { return true; }

  // To wait for a whole device while one of its streams captures is an error for both.
  void wait(c10::DeviceIndex index) const override {
    const std::scoped_lock lock(cuda::capture_mutex());
    Backend::wait(index);
  }

  std::function<at::Tensor()> read_later(const at::Tensor& tensor) const override {
    at::Tensor copy =
        at::empty(tensor.sizes(), tensor.options().device(c10::kCPU).pinned_memory(true));
    copy.copy_(tensor, /*non_blocking=*/true);
    const auto copied = std::make_shared<c10::Event>(c10::kCUDA);
    copied->record(c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(tensor.device()));
    return [copy, copied] { return copied->synchronize(), copy; };
  }

  std::unique_ptr<Replayer> make_replayer(c10::DeviceIndex index,
                                          bool /*is_tuned*/) const override {
    return cuda::make_replayer({c10::kCUDA, index});
  }

  // On a stream of its own, so that the copy overlaps the steps before it.
  void send_ahead(const std::vector<at::Tensor*>& batch, c10::DeviceIndex index) const override {
    const c10::Device device = with_index({c10::kCUDA, index});
    const c10::Stream stream = copying_stream(device);
    const c10::StreamGuard on_stream(stream);
    for (at::Tensor* tensor : batch) {
      if (!tensor->is_cpu()) continue;
      const at::Tensor pinned = tensor->layout() == at::kStrided ? tensor->pin_memory() : *tensor;
      *tensor = pinned.to(pinned.options().device(device), /*non_blocking=*/true);
    }
    stream.synchronize();
  }

  // Its memory must not go back to the copying stream while the step reads it.
  void receive(const at::Tensor& tensor) const override {
    if (tensor.layout() != at::kStrided) return;
    tensor.record_stream(c10::impl::VirtualGuardImpl(c10::kCUDA).getStream(tensor.device()));
  }

  std::vector<c10::Device> devices_with_generators() const override {
    const int gpus = at::hasCUDA() ? at::detail::getCUDAHooks().deviceCount() : 0;
    std::vector<c10::Device> devices;
    devices.reserve(gpus);
    for (int i = 0; i < gpus; ++i) {
      devices.emplace_back(c10::kCUDA, static_cast<c10::DeviceIndex>(i));
    }
    return devices;
  }

  bool may_have_drawn(c10::DeviceIndex index) const override {
    return at::detail::getCUDAHooks().hasPrimaryContext(index);
  }
};

[[maybe_unused]] const bool kCudaIsRegistered = register_backend(new CudaBackend);

}  // namespace
}  // namespace firesteel::detail
