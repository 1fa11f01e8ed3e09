#include "firesteel/backends/cpu/kept_memory.h"

#include <c10/core/CPUAllocator.h>
#include <c10/util/flat_hash_map.h>
#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <map>
#include <mutex>
#include <vector>

#include "firesteel/backends/cpu/memory.h"
#include "firesteel/backends/cpu/tuned_scope.h"

#if __has_include(<sanitizer/asan_interface.h>)
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size)
#define ASAN_UNPOISON_MEMORY_REGION(address, size)
#endif

namespace firesteel::detail::cpu {
namespace {

constexpr size_t kMostKept = size_t{1} << 30;
constexpr size_t kLeastOfActors = size_t{32} << 10;
constexpr size_t kAlwaysAllowed = size_t{16} << 20;
constexpr size_t kHugePage = size_t{2} << 20;

// Sixteen sizes to an octave, so that batches of nearly one shape use the same blocks.
size_t block_size(size_t bytes) {
  const size_t grain = std::max<size_t>(64, std::bit_floor(bytes) / 16);
  return (bytes + grain - 1) / grain * grain;
}

void* new_block(size_t size) {
  void* const block = c10::GetDefaultCPUAllocator()->raw_allocate(size);
  void* first_page = block;
  if (size_t rest = size; size >= 2 * kHugePage && std::align(kHugePage, 1, first_page, rest)) {
    madvise(first_page, rest / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  return block;
}

class Pool {
 public:
  // Never destroyed, since tensors may outlive every static object.
  static Pool& instance() {
    static Pool* const pool = new Pool;
    return *pool;
  }

  void* take(size_t bytes) {
    const size_t size = block_size(bytes);
    const std::scoped_lock lock(mutex_);
    auto shelf = shelves_.lower_bound(size);
    const auto fits = [&] { return shelf != shelves_.end() && shelf->first <= size + size / 2; };
    while (fits() && shelf->second.blocks.empty()) ++shelf;
    if (!fits()) {
      peak_ = std::max(peak_, lent_ + size);
      shrink_to(std::max(kAlwaysAllowed, peak_ + peak_ / 2 - lent_ - size));
      shelf = shelves_.try_emplace(size).first;
      shelf->second.size = size;
      void* const block = new_block(size);
      homes_.emplace(block, &shelf->second);
      ++blocks_;
      lent_ += size;
      ASAN_POISON_MEMORY_REGION(static_cast<char*>(block) + bytes, size - bytes);
      return block;
    }
    void* const block = shelf->second.blocks.back();
    shelf->second.blocks.pop_back();
    kept_ -= shelf->first;
    lent_ += shelf->first;
    peak_ = std::max(peak_, lent_);
    ASAN_UNPOISON_MEMORY_REGION(block, bytes);
    return block;
  }

  /// Returns false for a block that is not the pool's.
  bool put_back(void* block) {
    if (blocks_ == 0) return false;
    const std::scoped_lock lock(mutex_);
    const auto home = homes_.find(block);
    if (home == homes_.end()) return false;
    Shelf& shelf = *home->second;
    ASAN_POISON_MEMORY_REGION(block, shelf.size);
    shelf.blocks.push_back(block);
    shelf.last_use = ++clock_;
    lent_ -= shelf.size;
    kept_ += shelf.size;
    shrink_to(keepers_ > 0 ? kMostKept : 0);
    return true;
  }

  size_t kept() {
    const std::scoped_lock lock(mutex_);
    return kept_;
  }

  void release() {
    const std::scoped_lock lock(mutex_);
    shrink_to(0);
    peak_ = lent_;
  }

  void add_keeper() { ++keepers_; }

  void remove_keeper() {
    if (--keepers_ == 0) release();
  }

 private:
  struct Shelf {
    size_t size = 0;
    std::vector<void*> blocks;
    uint64_t last_use = 0;
  };

  // The sizes that have lain unused for longest go first.
  void shrink_to(size_t limit) {
    while (kept_ > limit) {
      Shelf& oldest = std::ranges::min_element(shelves_, {}, [](const auto& item) {
                        return std::pair(item.second.blocks.empty(), item.second.last_use);
                      })->second;
      for (; kept_ > limit && !oldest.blocks.empty(); oldest.blocks.pop_back()) {
        homes_.erase(oldest.blocks.back());
        --blocks_;
        kept_ -= oldest.size;
        c10::GetDefaultCPUAllocator()->raw_deallocate(oldest.blocks.back());
      }
    }
  }

  std::mutex mutex_;
  std::map<size_t, Shelf> shelves_;
  ska::flat_hash_map<void*, Shelf*> homes_;  // Of each block, lent or kept.
  std::atomic<size_t> blocks_ = 0;
  std::atomic<int> keepers_ = 0;
  size_t lent_ = 0;
  size_t kept_ = 0;
  size_t peak_ = 0;  // Of `lent_`.
  uint64_t clock_ = 0;
};

void free_block(void* block) {
  if (!Pool::instance().put_back(block)) c10::GetDefaultCPUAllocator()->raw_deallocate(block);
}

struct KeepingAllocator final : c10::Allocator {
  c10::DataPtr allocate(size_t bytes) override {
    // Outside an engine the callers are actor threads, which would wait for the pool's lock.
    const size_t least = thread_state().outermost_engine != nullptr ? 1 : kLeastOfActors;
    if (!TunedScope::active() || bytes < least || bytes > kMostKept) {
      return c10::GetDefaultCPUAllocator()->allocate(bytes);
    }
    void* const block = Pool::instance().take(bytes);
    return {block, block, free_block, c10::kCPU};
  }

  c10::DeleterFnPtr raw_deleter() const override { return free_block; }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

}  // namespace

c10::Allocator& keeping_allocator() {
  static auto* const allocator = new KeepingAllocator;
  return *allocator;
}

MemoryKeeper::MemoryKeeper() {
  static std::once_flag installed;
  std::call_once(installed, [] {
    if (c10::GetCPUAllocator() == c10::GetDefaultCPUAllocator()) {
      c10::SetCPUAllocator(&keeping_allocator());
    }
  });
  Pool::instance().add_keeper();
}

MemoryKeeper::~MemoryKeeper() { Pool::instance().remove_keeper(); }

}  // namespace firesteel::detail::cpu

namespace firesteel {

int64_t kept_cpu_memory() { return static_cast<int64_t>(detail::cpu::Pool::instance().kept()); }

void release_cpu_memory() {
  detail::cpu::Pool::instance().release();
  malloc_trim(0);
}

}  // namespace firesteel
