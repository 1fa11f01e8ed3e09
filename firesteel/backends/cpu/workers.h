#pragma once

// The threads and the scratch memory of the kernels. As kernels.h, it has no inline code.

#include <cstdint>

namespace firesteel::detail::cpu {

/// Into how many shares to cut work of about this many cycles: 1 if it is small, and at most the
/// number of LibTorch's threads.
int shares_for(int64_t cycles);

/// Calls `work(context, share)` for each share, on LibTorch's threads. It must not throw.
void run_shares(int shares, void (*work)(const void*, int), const void* context);

/// Floats with no initial value, aligned for any vector.
class Scratch {
 public:
  explicit Scratch(int64_t size);
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  float* const data;
};

}  // namespace firesteel::detail::cpu
