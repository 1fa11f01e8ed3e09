#pragma once

#include <chrono>
#include <concepts>
#include <string>
#include <string_view>
#include <vector>

#include "firesteel/logging/records/output.h"

namespace firesteel {

struct ProgressBarOptions {
  /// Starts the bar's line. For a nested evaluator it also starts the names of its columns.
  std::string description;
  /// Names in `state.metrics`, or of the output: "loss", "output" or a key of its Dict. By default,
  /// every number in either. One that is missing is not shown.
  std::vector<std::string> metrics;
  /// Whether each epoch leaves a row of a table.
  bool table = true;
  /// How often the bar is drawn. Only then are values read from the device.
  std::chrono::duration<double> refresh{0.2};
  /// How often a plain line is printed instead, when the output is not a terminal.
  std::chrono::duration<double> line_interval{10};
  /// The file descriptor to write to; standard error by default.
  int descriptor = 2;
};

/// Shows the epoch, the rate, the time left and metrics. The bar of an engine that runs inside
/// another takes over the line, and adds its metrics to the outer engine's table.
class FIRESTEEL_API ProgressBar {
 public:
  explicit ProgressBar(ProgressBarOptions options = {});

  /// The engine owns what is attached, so this object may be a temporary.
  template <std::derived_from<EngineBase> Engine>
  void attach(Engine& engine) const {
    attach(engine, detail::output_reader<Engine>());
  }

  /// Prints a line without garbling the bar.
  void log_message(std::string_view message) const;

 private:
  void attach(EngineBase& engine, detail::OutputReader output) const;

  ProgressBarOptions options_;
};

}  // namespace firesteel
