#pragma once

#include <c10/core/Device.h>

#include <cstdint>

namespace firesteel::detail::xla {

struct FunctionDraft;
struct HeldFaults;
struct LoweringEffects;

/// All that the XLA back end keeps for each thread. LibTorch's dispatcher gives a kernel only its
/// arguments, so this cannot be passed along.
struct XlaThread {
  c10::DeviceIndex device = 0;         ///< Where an XLA tensor goes whose device has no index.
  const char* source = "";             ///< The ATen operator that is being recorded.
  int64_t new_nodes = 0;               ///< Nodes made since a pending graph last counted them.
  uint8_t region_level = 0;            ///< How many regions are open, one inside the other.
  int upload_parts = 1;                ///< Among how many replicas an upload's rows are split.
  uint32_t checked_devices = 0;        ///< A bit for each device on which it has asked for a check.
  LoweringEffects* effects = nullptr;  ///< Of the lowering that is running, if one is.
  HeldFaults* held_faults = nullptr;   ///< Set while a captured step is traced or made a function.
  FunctionDraft* draft = nullptr;      ///< Set while it is made a function.
};

/// The calling thread's state.
XlaThread& xla_thread();

}  // namespace firesteel::detail::xla
