#pragma once

#include <torch/torch.h>

#include <algorithm>
#include <fstream>

#include "firesteel/checkpoint/modules/module_state.h"
#include "firesteel/io/durable_file.h"
#include "tests/support/support.h"

namespace firesteel::testing {

/// The sorted names in a folder, without the lock.
inline std::vector<std::string> files_in(const std::filesystem::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().filename() != ".firesteel-lock") names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

inline std::string bytes_in(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

inline void write_bytes(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

/// All of a module's numbers, copied into one vector on the CPU.
inline at::Tensor numbers_of(const ModuleRef& module) {
  std::vector<at::Tensor> parts;
  for (const auto& entry : state_dict(module)) {
    parts.push_back(entry.second.as<at::Tensor>().cpu().flatten().to(at::kDouble));
  }
  return at::cat(parts);
}

inline std::string stderr_of(const std::function<void()>& action) {
  ::testing::internal::CaptureStderr();
  const std::string error = error_of(action);
  const std::string text = ::testing::internal::GetCapturedStderr();
  EXPECT_EQ(error, "(nothing was thrown)");
  return text;
}

struct FileFaults {
  explicit FileFaults(detail::FileFaultHook hook) { detail::set_file_fault_hook(std::move(hook)); }
  FileFaults(const FileFaults&) = delete;
  FileFaults& operator=(const FileFaults&) = delete;
  ~FileFaults() { detail::set_file_fault_hook({}); }
};

}  // namespace firesteel::testing
