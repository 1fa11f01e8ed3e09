#pragma once

#include <c10/core/Device.h>

#include <cstdint>

namespace firesteel::detail::xla {

struct LoweringEffects;

/// All that the XLA back end keeps for each thread. LibTorch's dispatcher gives a kernel only its
/// arguments, so this cannot be passed along.
struct XlaThread {
  c10::DeviceIndex device = 0;         ///< Where an XLA tensor goes whose device has no index.
  const char* source = "";             ///< The ATen operator that is being recorded.
  int64_t new_nodes = 0;               ///< Nodes made since a pending graph last counted them.
  uint8_t region_level = 0;            ///< How many regions are open, one inside the other.
  LoweringEffects* effects = nullptr;  ///< Of the lowering that is running, if one is.
};

/// The calling thread's state.
XlaThread& xla_thread();

}  // namespace firesteel::detail::xla
