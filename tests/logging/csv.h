#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>

#include "tests/logging/recorder.h"

namespace firesteel::testing {

/// The series of a CsvLogger's file, without those that depend on the clock.
inline std::map<std::string, Points> series_in(const std::filesystem::path& path) {
  std::map<std::string, Points> series;
  std::ifstream file(path);
  std::string line;
  EXPECT_TRUE(std::getline(file, line)) << path;
  while (std::getline(file, line)) {
    std::istringstream row(line);
    std::array<std::string, 5> cells;
    for (std::string& cell : cells) std::getline(row, cell, ',');
    const auto& [step, epoch, time, name, value] = cells;
    if (name.starts_with("time/") || name.starts_with("throughput/")) continue;
    series[name].emplace_back(std::stoll(step), std::stod(value));
  }
  return series;
}

/// What a `counting_engine` with that offset logs at the steps from 1 to `last`.
inline Points counted_to(int64_t last, double offset = 0) {
  Points points;
  for (int64_t step = 1; step <= last; ++step)
    points.emplace_back(step, static_cast<double>(step) + offset);
  return points;
}

/// How many names in the folder contain `part`.
inline int64_t count_files(const std::filesystem::path& folder, std::string_view part) {
  return std::ranges::count_if(std::filesystem::directory_iterator(folder), [&](const auto& entry) {
    return entry.path().filename().string().find(part) != std::string::npos;
  });
}

}  // namespace firesteel::testing
