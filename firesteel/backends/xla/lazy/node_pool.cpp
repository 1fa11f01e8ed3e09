#include "firesteel/backends/xla/lazy/node_pool.h"

namespace firesteel::detail::xla {
namespace {

constinit BlockPool node_pool;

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
