#pragma once

#include <chrono>
#include <concepts>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "firesteel/logging/records/log_sink.h"
#include "firesteel/logging/records/output.h"

namespace firesteel {

class Logger;

namespace detail {
class LoggerCore;
}

/// Says what is logged, by calling the logger. See log_handlers.h.
using LogHandler = std::function<void(const EngineBase& engine, Logger& logger)>;

struct LoggerOptions {
  /// If set, it gets TensorBoard's event files, metrics.csv, report.html and report.jsonl.
  std::filesystem::path folder;
  /// Labels each square matrix of this many rows, such as a confusion matrix.
  std::vector<std::string> class_names;
  /// The memory for the images that wait for each sink, and again for its other values. More images
  /// wait in a temporary file.
  size_t queue_bytes = size_t{64} << 20;
  /// How long `flush`, the end of a run and the logger's end each wait for the sinks. The end of a
  /// run waits longer for a file that makes progress, and the logger's end for any sink that does.
  std::chrono::duration<double> flush_timeout{20};
};

struct LogOptions {
  /// Starts the names of the output and the metrics, as in "train/loss".
  std::string tag;
  /// The trainer's iterations between two records. The end of an epoch always gets one.
  int64_t every = 50;
  /// As in ProgressBarOptions. By default, all.
  std::vector<std::string> metrics;
  /// More to log at the same moments.
  std::vector<LogHandler> also;
};

/// Collects values, fetches them from the device together between two iterations, and hands them to
/// its sinks, which work in the background. A value whose name another engine has gets "evaluator/"
/// before it, and a second value at one step gets "#2" after it.
///
/// Copies share one logger, and the engines that it is attached to keep it alive. Only rank 0 logs.
class FIRESTEEL_API Logger {
 public:
  /// `trainer` gives the steps, the point that a resumed run goes on from, and the run's status.
  explicit Logger(EngineBase& trainer, const LoggerOptions& options = {});

  Logger& add(std::shared_ptr<LogSink> sink);
  template <std::derived_from<LogSink> Sink>
  Logger& add(Sink sink) {
    return add(std::make_shared<Sink>(std::move(sink)));
  }

  /// For the trainer, logs the output, the metrics, the throughput, where the time goes, skipped
  /// steps and the loss scale. For another engine, logs the metrics of each of its epochs.
  template <std::derived_from<EngineBase> Engine>
  void attach(Engine& engine, LogOptions options = {}) {
    attach_usual(engine, std::move(options), detail::output_reader<Engine>(),
                 detail::sample_counter<Engine>());
  }

  /// Calls `handler(engine, logger)` on `events`. For `optimizer_stepped`, `iteration_completed`,
  /// `epoch_completed` and `completed` that happens between two iterations, after all other
  /// handlers; for other events, at once.
  template <std::derived_from<EngineBase> Engine, std::invocable<const Engine&, Logger&> Handler>
  HandlerHandle attach(Engine& engine, Handler handler, const EventSet& events) {
    const auto call = [shared = std::make_shared<Handler>(std::move(handler))](
                          const EngineBase& base, Logger& logger) {
      (*shared)(static_cast<const Engine&>(base), logger);
    };
    return attach_handler(engine, call, events);
  }

  /// Logs a number, a string, a matrix, or the items of a vector, list or Dict as "name/key". A
  /// large vector or matrix becomes a histogram. A tensor stays on its device until the next fetch.
  void log(std::string_view name, const Value& value);
  void log_histogram(std::string_view name, const at::Tensor& values);
  /// `image` is (H, W), (C, H, W) or (N, C, H, W), which becomes a grid. C is 1, 3 or 4. Values are
  /// bytes, or reals from 0 to 1.
  void log_image(std::string_view name, const at::Tensor& image);
  /// The run's hyperparameters.
  void log_params(const Dict& parameters);
  /// A file or folder for the sinks that store them. It is read later, from files that are kept
  /// open, so it may be removed or replaced by a rename, but not rewritten in place.
  void log_artifact(const std::filesystem::path& path);

  /// Waits until the sinks have all that was logged in the run, and returns whether they do. Once
  /// a value has been dropped or refused it returns false, and a warning gives the count.
  bool flush();

 private:
  void attach_usual(EngineBase& engine, LogOptions options, detail::OutputReader output,
                    detail::SampleCounter samples);
  HandlerHandle attach_handler(EngineBase& engine, LogHandler handler, const EventSet& events);

  std::shared_ptr<detail::LoggerCore> core_;
};

}  // namespace firesteel
