#pragma once

// What can be logged. Give one to `Logger::attach` with its events, or put it in
// `LogOptions::also`.

#include <concepts>
#include <functional>
#include <string>
#include <vector>

#include "firesteel/handlers/schedulers/param.h"
#include "firesteel/logging/logger.h"
#include "firesteel/optim/optimizer_ref.h"
#include "firesteel/train/forward/forward.h"

namespace firesteel {

namespace detail {

/// A LogHandler with a name of its own.
class NamedLogHandler {
 public:
  void operator()(const EngineBase& engine, Logger& logger) const { log_(engine, logger); }

 protected:
  explicit NamedLogHandler(LogHandler log) : log_(std::move(log)) {}

 private:
  LogHandler log_;
};

/// An `nn::Module` or a `jit::Module`, as an argument.
struct LoggedModel {
  template <class Model>
    requires(!std::same_as<std::remove_cvref_t<Model>, LoggedModel>)
  LoggedModel(Model&& model) : view(view_of(hold(std::forward<Model>(model)))) {}

  ModelView view;
};

}  // namespace detail

/// Logs an engine's output and metrics as "tag/name". `names` are as in ProgressBarOptions.
class OutputHandler {
 public:
  explicit OutputHandler(std::string tag, std::vector<std::string> names = {})
      : tag_(std::move(tag)), names_(std::move(names)) {}

  template <std::derived_from<EngineBase> Engine>
  void operator()(const Engine& engine, Logger& logger) const {
    const Dict output = detail::output_reader<Engine>()(engine);
    logger.log(tag_, detail::select_values(output, engine.state().metrics, names_));
  }

 private:
  std::string tag_;
  std::vector<std::string> names_;
};

/// Logs an option of each parameter group, as in "lr/group_0" or "tag/lr/group_0".
struct FIRESTEEL_API OptimizerParamsHandler : detail::NamedLogHandler {
  explicit OptimizerParamsHandler(const OptimizerRef& optimizer, Param param = Param::lr,
                                  const std::string& tag = "");
};

/// Logs "loss_scale". `Logger::attach` does so itself for a scaler that the trainer made.
struct FIRESTEEL_API LossScaleHandler : detail::NamedLogHandler {
  explicit LossScaleHandler(const std::shared_ptr<GradScaler>& scaler);
};

/// Logs "memory/DEVICE/used", "free", "total" and "peak" in bytes, as far as they are known. For an
/// XLA device it does so for every core.
struct FIRESTEEL_API DeviceMemoryHandler : detail::NamedLogHandler {
  explicit DeviceMemoryHandler(c10::Device device);
};

struct ParameterLogOptions {
  /// Starts the names.
  std::string tag;
  /// Parameters, or modules that hold them, as in "fc.weight" or "fc". By default, all.
  std::vector<std::string> whitelist;
};

/// Logs "grad_norm", the norm of all gradients as one vector. On `gradients_ready` it is that from
/// before clipping, and on `optimizer_stepped` that from after it.
struct FIRESTEEL_API GradNormHandler : detail::NamedLogHandler {
  explicit GradNormHandler(const detail::LoggedModel& model,
                           const ParameterLogOptions& options = {});
};

/// Logs the norm of each parameter, as in "weights_norm/fc.weight".
struct FIRESTEEL_API WeightsScalarHandler : detail::NamedLogHandler {
  explicit WeightsScalarHandler(const detail::LoggedModel& model,
                                const ParameterLogOptions& options = {});
};

/// Logs the norm of each gradient, as in "grads_norm/fc.weight".
struct FIRESTEEL_API GradsScalarHandler : detail::NamedLogHandler {
  explicit GradsScalarHandler(const detail::LoggedModel& model,
                              const ParameterLogOptions& options = {});
};

/// Logs a histogram of each parameter, as in "weights/fc.weight". It copies them to the host.
struct FIRESTEEL_API WeightsHistHandler : detail::NamedLogHandler {
  explicit WeightsHistHandler(const detail::LoggedModel& model,
                              const ParameterLogOptions& options = {});
};

/// Logs a histogram of each gradient, as in "grads/fc.weight". It copies them to the host.
struct FIRESTEEL_API GradsHistHandler : detail::NamedLogHandler {
  explicit GradsHistHandler(const detail::LoggedModel& model,
                            const ParameterLogOptions& options = {});
};

}  // namespace firesteel
