#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <thread>
#include <vector>

#include "firesteel/devices/activity.h"
#include "firesteel/engine/engine_base.h"

namespace firesteel::detail {

/// Adds up where an engine's thread spends its time. Each moment counts for the innermost span.
class TimeSplit final : public EngineObserver, public DeviceListener {
 public:
  void begin(const Span& span) noexcept override;
  void end(const Span& span) noexcept override;
  void begin(DeviceActivity activity) noexcept override;
  void end(DeviceActivity activity) noexcept override;

  /// Seconds so far for "data", "step" and "handlers", and for "compile" and "device_wait" if any.
  Dict state_dict() const;
  void load_state_dict(const Dict& state);

  void reset() { seconds_ = {}; }

 private:
  using Clock = std::chrono::steady_clock;
  enum Part : uint8_t { kData, kStep, kHandlers, kCompile, kDeviceWait, kParts };
  static constexpr std::array<std::string_view, kParts> kNames{"data", "step", "handlers",
                                                               "compile", "device_wait"};
  void enter(Part part);
  void leave();
  void count_until_now();

  std::array<double, kParts> seconds_{};
  std::vector<Part> open_;
  Clock::time_point since_;
  std::atomic<std::thread::id> thread_;  // Set while a span is open.
};

}  // namespace firesteel::detail
