#pragma once

#include <cstdint>
#include <optional>

/// The memory of the machine, in bytes, or of the container where that is less.
namespace firesteel::detail {

int64_t host_memory_limit();

/// What can still be allocated without swapping.
std::optional<int64_t> host_memory_available();

/// What this process holds, and the most that it has held.
std::optional<int64_t> process_memory();
std::optional<int64_t> process_memory_peak();

}  // namespace firesteel::detail
