#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "firesteel/core/api.h"

namespace firesteel::detail {

struct TpuGeneration {
  std::string_view version;
  std::string_view kind;      ///< The runtime's name. Match it whole: one is a prefix of another.
  std::string_view topology;  ///< libtpu's name, and the first part of a slice's.
  std::string_view pci_device;
  std::string_view pci_subsystem;  ///< Empty for any.
  int slice_units_per_chip;        ///< What a slice's number counts: 2 for cores, 1 for chips.
  int axes;
  double chip_bf16_flops;  ///< 0 if it is not known.
};

inline constexpr auto kTpuGenerations = std::to_array<TpuGeneration>({
    {"v2", "TPU v2", "v2", "0x0027", "0x004e", 2, 2, 46e12},
    {"v3", "TPU v3", "v3", "0x0027", "0x004f", 2, 2, 123e12},
    {"v4", "TPU v4", "v4", "0x005e", "", 2, 3, 275e12},
    {"v5e", "TPU v5 lite", "v5e", "0x0063", "", 1, 2, 197e12},
    {"v5p", "TPU v5", "v5p", "0x0062", "", 2, 3, 459e12},
    {"v6e", "TPU v6 lite", "v6e", "0x006f", "", 1, 2, 918e12},
    {"7x", "TPU7x", "tpu7x", "0x0076", "", 2, 3, 2307e12},
    {"8i", "TPU8i", "", "0x0083", "", 0, 0, 0},
    {"8t", "TPU8t", "", "0x007c", "", 0, 0, 0},
});

/// Null for a kind that is not in the table.
const TpuGeneration* generation_of_kind(std::string_view kind);

struct Slice {
  const TpuGeneration* generation;
  int64_t chips;
  std::string topology;  ///< As in "v5e:2x2".
};

/// Reads a slice as Cloud TPU writes it, such as "v4-8" or "v5litepod-4".
FIRESTEEL_API Slice parse_slice(std::string_view text);

}  // namespace firesteel::detail
