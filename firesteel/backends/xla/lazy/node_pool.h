#pragma once

#include <c10/macros/Macros.h>

#include <array>

#include "firesteel/backends/xla/lazy/lazy.h"

/// A step makes and frees its nodes by the hundred, which is more than malloc's fast path holds.
namespace firesteel::detail::xla {

/// Keeps freed blocks of one size. A thread that finds it in use goes to the allocator, so none
/// ever waits.
class BlockPool {
 public:
  void* take() {
    if (in_use_.test_and_set(std::memory_order_acquire)) return nullptr;
    void* const block = count_ > 0 ? blocks_[--count_] : nullptr;
    in_use_.clear(std::memory_order_release);
    return block;
  }

  bool keep(void* block) {
    if (C10_ASAN_ENABLED || in_use_.test_and_set(std::memory_order_acquire)) return false;
    const bool has_room = count_ < blocks_.size();
    if (has_room) blocks_[count_++] = block;
    in_use_.clear(std::memory_order_release);
    return has_room;
  }

 private:
  std::atomic_flag in_use_;
  size_t count_ = 0;
  std::array<void*, 8192> blocks_{};
};

std::unique_ptr<LazyNode> new_node(LazyNode::LazyKind kind, const OpForm& form, ScalarType dtype,
                                   IntArrayRef shape);

/// Destroys `node`, and may keep its memory for `new_node`.
void recycle(LazyNode* node) noexcept;

}  // namespace firesteel::detail::xla
