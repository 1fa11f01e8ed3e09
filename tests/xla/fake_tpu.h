#pragma once

// What the parts of the fake TPU share. See fake_tpu.cpp.

#include <pjrt_c_api.h>

#include <array>
#include <cstdlib>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <string>

namespace fake_tpu {

constexpr int kCores = 8;
constexpr int64_t kCoreBytes = int64_t{8370176} * 1024;

inline const PJRT_Api* cpu = nullptr;

struct Fake {
  std::mutex mutex;
  std::map<const PJRT_Error*, std::unique_ptr<std::string>> errors;
  std::map<PJRT_Buffer*, std::pair<PJRT_Device*, int64_t>> buffers;
  std::map<PJRT_Device*, int64_t> used;
  std::map<PJRT_Device*, int64_t> peak;
  std::array<std::array<int64_t, 3>, kCores> coords{};
  std::array<std::array<PJRT_NamedValue, 3>, kCores> attributes{};
};

inline Fake& fake() {
  static auto* const instance = new Fake;
  return *instance;
}

inline const char* setting(const char* name, const char* otherwise = nullptr) {
  const char* const value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

inline PJRT_Error* make_error(const std::string& message) {
  auto text = std::make_unique<std::string>(message);
  auto* const error = reinterpret_cast<PJRT_Error*>(text.get());
  const std::scoped_lock lock(fake().mutex);
  fake().errors[error] = std::move(text);
  return error;
}

inline const std::string* own_message(const PJRT_Error* error) {
  const std::scoped_lock lock(fake().mutex);
  const auto found = fake().errors.find(error);
  return found == fake().errors.end() ? nullptr : found->second.get();
}

/// Calls a function of the CPU plugin that a sound caller cannot make fail, and returns its
/// results.
template <class Args>
Args must(PJRT_Error* (*function)(Args*), Args args) {
  args.struct_size = sizeof(args);
  if (function(&args) != nullptr) std::abort();
  return args;
}

inline void await_and_destroy(PJRT_Event* event) {
  must(cpu->PJRT_Event_Await, {.event = event});
  must(cpu->PJRT_Event_Destroy, {.event = event});
}

/// Adds a line to the file that FAKE_TPU_LOG names.
inline void note(const std::string& line) {
  if (const char* const path = setting("FAKE_TPU_LOG"))
    std::ofstream(path, std::ios::app) << line << '\n';
}

}  // namespace fake_tpu
