#pragma once

#include <filesystem>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "firesteel/engine/engine_base.h"

namespace firesteel {

/// The host's time in one part of a run, in seconds, less that of the handlers that ran within it.
/// An accelerator's work shows up in whichever part next waits for it.
struct ProfiledTime {
  /// "data", "step", "launch" (of an XLA graph), or a handler's name; "handlers" for all of an
  /// event.
  std::string name;
  std::string event;  ///< Empty for what is not a handler.
  int64_t count = 0;
  double total = 0;
  double min = 0;
  double max = 0;
  double mean = 0;
  double deviation = 0;
};

namespace detail {

class FIRESTEEL_API TimeProfiler {
 public:
  /// The figures start anew with each new run. They are of this process, and are not saved.
  void attach(EngineBase& engine) const;

  /// In the order in which the parts first ran.
  std::vector<ProfiledTime> get_results() const;
  void print_results(std::ostream& out) const;
  /// As CSV.
  void write_results(const std::filesystem::path& path) const;

 protected:
  explicit TimeProfiler(bool by_handler);

 private:
  class Observer;
  std::shared_ptr<Observer> observer_;
};

}  // namespace detail

/// Times the data, the step and the handlers of each event. Copies share their state.
class FIRESTEEL_API BasicTimeProfiler : public detail::TimeProfiler {
 public:
  BasicTimeProfiler() : TimeProfiler(/*by_handler=*/false) {}
};

/// Times the data, the step and each handler. Copies share their state.
class FIRESTEEL_API HandlersTimeProfiler : public detail::TimeProfiler {
 public:
  HandlersTimeProfiler() : TimeProfiler(/*by_handler=*/true) {}
};

}  // namespace firesteel
