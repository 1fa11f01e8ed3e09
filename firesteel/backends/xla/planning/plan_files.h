#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/devices/properties.h"

/// What the planner and the planned program tell each other, through files in a folder.
namespace firesteel::detail {

struct PlannedStep {
  struct Program {
    std::string stablehlo;
    size_t parameter_count = 0;
    int replicas = 1;
    int64_t other_live_bytes = 0;  ///< On the device while it runs, and no argument of it.
    int64_t runs = 1;
  };

  int number = 0;  ///< Among the program's steps, from 1.
  std::vector<Program> programs;
  int64_t parameter_bytes = 0;
  int64_t state_bytes = 0;
  int64_t host_reads = 0;
  std::map<std::string, int64_t> fallbacks;
};

void write_planned_devices(const std::filesystem::path& folder,
                           const std::vector<DeviceProperties>& devices);
std::vector<DeviceProperties> read_planned_devices(const std::filesystem::path& folder);

void write_planned_step(const std::filesystem::path& folder, const PlannedStep& step);
std::optional<PlannedStep> read_planned_step(const std::filesystem::path& folder);

}  // namespace firesteel::detail
