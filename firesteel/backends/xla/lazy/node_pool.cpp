#include "firesteel/backends/xla/lazy/node_pool.h"

#include <c10/macros/Macros.h>

#include <array>

namespace firesteel::detail::xla {
namespace {

// A thread that finds it in use goes to the allocator, so none ever waits.
class NodePool {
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

constinit NodePool node_pool;

}  // namespace

std::unique_ptr<LazyNode> new_node(LazyNode::LazyKind kind, const OpForm& form, ScalarType dtype,
                                   IntArrayRef shape) {
  void* const block = node_pool.take();
  if (block == nullptr) return std::make_unique<LazyNode>(kind, form, dtype, shape);
  return std::unique_ptr<LazyNode>(new (block) LazyNode(kind, form, dtype, shape));
}

void recycle(LazyNode* node) noexcept {
  node->~LazyNode();
  if (!node_pool.keep(node)) ::operator delete(node);
}

}  // namespace firesteel::detail::xla
