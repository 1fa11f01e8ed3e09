#include "firesteel/backends/xla/runtime/uploads.h"

#include <c10/core/impl/alloc_cpu.h>

#include <algorithm>
#include <cstring>
#include <list>
#include <mutex>

namespace firesteel::detail::xla {
namespace {

constexpr size_t kMostStagedBytes = size_t{256} << 20;
constexpr size_t kMostStagedBlocks = 256;

using UploadEvents = c10::SmallVector<pjrt::DeviceEvent, 1>;

// It waits for all before it throws, since their memory is given up next.
void await_uploads(UploadEvents& events) {
  std::exception_ptr failure;
  for (const pjrt::DeviceEvent& event : events) {
    try {
      event.await("copy a tensor to the device");
    } catch (const Error&) {
      failure = std::current_exception();
    }
  }
  events.clear();
  if (failure) std::rethrow_exception(failure);
}

// The copies that the devices read. A block that they have read serves the next array of its size,
// since new memory would take longer to fault in than to fill.
struct Staging {
  struct Block {
    std::unique_ptr<void, void (*)(void*)> memory;
    size_t bytes;
    UploadEvents readers;
  };

  Block& take(size_t wanted) {
    const auto idle = std::ranges::find_if(blocks, [&](const Block& block) {
      return block.bytes == wanted &&
             std::ranges::all_of(block.readers, &pjrt::DeviceEvent::is_ready);
    });
    if (idle != blocks.end()) {
      await_uploads(idle->readers);
      blocks.splice(blocks.end(), blocks, idle);
      return blocks.back();
    }
    while (bytes + wanted > kMostStagedBytes || blocks.size() == kMostStagedBlocks) drop_oldest();
    blocks.push_back({{c10::alloc_cpu(wanted), c10::free_cpu}, wanted, {}});
    bytes += wanted;
    return blocks.back();
  }

  void drop_oldest() {
    await_uploads(blocks.front().readers);
    bytes -= blocks.front().bytes;
    blocks.pop_front();
  }

  std::mutex mutex;
  std::list<Block> blocks;  // In the order of their last use.
  size_t bytes = 0;
};

Staging& staging() {
  static auto* const instance = new Staging;
  return *instance;
}

void upload_next(const UploadedArrays& arrays, const void* data, DeviceBuffer::Handles& handles,
                 UploadEvents& events) {
  auto [buffer, done] = client().upload(client().devices().at(arrays.first + handles.size()),
                                        arrays.type, arrays.shape, data);
  handles.push_back(std::move(buffer));
  events.push_back(std::move(done));
}

DeviceBuffer::Handles upload_and_wait(const UploadedArrays& arrays) {
  DeviceBuffer::Handles handles;
  UploadEvents events;
  try {
    for (const std::byte* source : arrays.sources) upload_next(arrays, source, handles, events);
  } catch (const Error&) {
    await_uploads(events);
    throw;
  }
  await_uploads(events);
  return handles;
}

}  // namespace

DeviceBuffer::Handles start_uploads(const UploadedArrays& arrays) {
  const auto& sources = arrays.sources;
  const size_t copies = sources.front() == sources.back() ? 1 : sources.size();
  const size_t bytes = copies * arrays.bytes_each;
  if (!is_accelerator() || bytes == 0 || bytes > kMostStagedBytes) return upload_and_wait(arrays);

  const std::scoped_lock lock(staging().mutex);
  Staging::Block& block = staging().take(bytes);
  DeviceBuffer::Handles handles;
  for (size_t i = 0; i < sources.size(); ++i) {
    void* const copy = static_cast<std::byte*>(block.memory.get()) + i % copies * arrays.bytes_each;
    if (i < copies) std::memcpy(copy, sources[i], arrays.bytes_each);
    upload_next(arrays, copy, handles, block.readers);
  }
  return handles;
}

void finish_uploads() {
  const std::scoped_lock lock(staging().mutex);
  while (!staging().blocks.empty()) staging().drop_oldest();
}

}  // namespace firesteel::detail::xla
