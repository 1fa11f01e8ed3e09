#pragma once

// The C library returns large blocks to the system, and each step would fault them in again.

#include <c10/core/Allocator.h>

namespace firesteel::detail::cpu {

/// Inside a TunedScope, it hands out blocks that are kept when freed. Elsewhere it is LibTorch's
/// default allocator.
c10::Allocator& keeping_allocator();

/// Freed blocks are kept while one of these lives. The first one puts `keeping_allocator` in the
/// place of LibTorch's, unless the program has installed an allocator of its own.
class MemoryKeeper {
 public:
  MemoryKeeper();
  ~MemoryKeeper();
  MemoryKeeper(const MemoryKeeper&) = delete;
  MemoryKeeper& operator=(const MemoryKeeper&) = delete;
};

}  // namespace firesteel::detail::cpu
