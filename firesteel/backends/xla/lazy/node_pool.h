#pragma once

#include "firesteel/backends/xla/lazy/lazy.h"

/// A step makes and frees its nodes by the hundred, which is more than malloc's fast path holds.
namespace firesteel::detail::xla {

std::unique_ptr<LazyNode> new_node(LazyNode::LazyKind kind, const OpForm& form, ScalarType dtype,
                                   IntArrayRef shape);

/// Destroys `node`, and may keep its memory for `new_node`.
void recycle(LazyNode* node) noexcept;

}  // namespace firesteel::detail::xla
