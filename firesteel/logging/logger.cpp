#include "firesteel/logging/logger.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "firesteel/core/step_boundary.h"
#include "firesteel/core/text.h"
#include "firesteel/distributed/hosts.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/metric_names.h"
#include "firesteel/engine/trial.h"
#include "firesteel/logging/csv_logger.h"
#include "firesteel/logging/html_report.h"
#include "firesteel/logging/log_handlers.h"
#include "firesteel/logging/logger_core.h"
#include "firesteel/logging/records/entries.h"
#include "firesteel/logging/records/values.h"
#include "firesteel/logging/tensorboard_logger.h"
#include "firesteel/logging/time_split.h"

namespace firesteel {
namespace {

using Form = detail::LoggerCore::Form;

/// Iterations and samples a second, between two records of one epoch.
class Throughput {
 public:
  void start() { *this = {}; }
  void stop() { stopped_ = Clock::now(); }

  void iteration_completed(int64_t samples) {
    ++iterations_;
    samples_ += samples;
  }

  Dict take() {
    const double seconds =
        std::chrono::duration<double>(stopped_.value_or(Clock::now()) - began_).count();
    Dict rates;
    if (iterations_ > 0) rates["iterations_per_second"] = double(iterations_) / seconds;
    if (samples_ > 0) rates["samples_per_second"] = double(samples_) / seconds;
    start();
    return rates;
  }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point began_ = Clock::now();
  std::optional<Clock::time_point> stopped_;
  int64_t iterations_ = 0;
  int64_t samples_ = 0;
};

bool is_last_of_epoch(const EngineBase& engine) {
  return detail::EngineAccess::loop(engine).is_last_of_epoch();
}

// A metric has the first claim on a name, and an entry of the output then goes by "output/NAME".
Dict outputs_beside_metrics(const Dict& outputs, const EngineBase& engine) {
  const auto metrics = detail::part_of<detail::MetricNames>(engine);
  Dict named;
  for (const auto& [name, value] : outputs) {
    const bool is_taken = engine.state().metrics.contains(name) || metrics->find(name) != nullptr;
    named[is_taken ? "output/" + name : name] = value;
  }
  return named;
}

}  // namespace

Logger::Logger(EngineBase& trainer, const LoggerOptions& options)
    : core_(detail::make_for_this_process<detail::LoggerCore>(options)) {
  if (!(options.flush_timeout.count() >= 0)) {
    detail::fail("Logger", "expected a flush_timeout of at least 0 seconds, got ",
                 options.flush_timeout.count());
  }
  if (!options.folder.empty()) {
    add(TensorboardLogger(options.folder));
    add(CsvLogger(options.folder / "metrics.csv"));
    add(HtmlReport(options.folder / "report.html"));
  }
  core_->follow(trainer);
}

Logger& Logger::add(std::shared_ptr<LogSink> sink) {
  if (!sink) detail::fail("Logger::add", "expected a sink, got a null pointer");
  core_->add_sink(std::move(sink));
  return *this;
}

HandlerHandle Logger::attach_handler(EngineBase& engine, LogHandler handler,
                                     const EventSet& events) {
  if (events.items().empty()) detail::fail("Logger::attach", "expected events, got none");
  auto log = [logger = *this, handler = std::move(handler),
              source = core_->source_of(engine)](EngineBase& now) mutable {
    logger.core_->log_as(source,
                         [&] { detail::run_apart_from_hosts([&] { handler(now, logger); }); });
  };
  const auto call = [core = core_, log](EngineBase& now) mutable {
    if (detail::TrialScope::active()) return;
    const Event event = now.last_event();
    const bool waits = event == events::optimizer_stepped || event == events::iteration_completed ||
                       event == events::epoch_completed || event == events::completed;
    if (!waits && detail::has_peer_hosts()) detail::mark_step_boundary();
    if (!detail::logging_is_on()) return;
    if (waits) {
      core->defer(now, log);
    } else {
      log(now);
    }
  };
  return engine.on(events, call, {.name = "Logger", .order = Order::last});
}

void Logger::attach_usual(EngineBase& engine, LogOptions options, detail::OutputReader output,
                          detail::SampleCounter samples) {
  if (options.every < 1) {
    detail::fail("Logger::attach", "expected every to be at least 1, got ", options.every);
  }
  if (std::ranges::any_of(options.also, [](const LogHandler& handler) { return !handler; })) {
    detail::fail("Logger::attach", "expected handlers in also, got an empty function");
  }
  const auto usual = std::make_shared<const LogOptions>(std::move(options));
  const auto log_metrics = [usual](const EngineBase& now, Logger& logger) {
    logger.log(usual->tag, detail::select_values({}, now.state().metrics, usual->metrics));
    for (const LogHandler& handler : usual->also) handler(now, logger);
  };
  if (!core_->follows(engine)) {
    attach_handler(engine, log_metrics, events::epoch_completed);
    return;
  }

  const auto times = std::make_shared<detail::TimeSplit>();
  const auto throughput = std::make_shared<Throughput>();
  engine.add_observer(times);
  detail::track_state(engine, "Logger.times", times);
  for (const auto& entry : output(engine))
    core_->reserve(detail::join_names(usual->tag, entry.first));
  detail::add_device_listener(times);
  const HandlerOptions first{.name = "Logger", .order = Order::first};
  engine.on(events::epoch_started.once(1), [times] { times->reset(); }, first);
  engine.on(events::started | events::epoch_started, [throughput] { throughput->start(); },
            {.name = "Logger", .order = Order::last});
  engine.on(events::epoch_completed, [throughput] { throughput->stop(); }, first);
  engine.on(
      events::iteration_completed,
      [=](EngineBase& now) {
        throughput->iteration_completed(samples(now) *
                                        (now.is_shared() ? distributed::get_world_size() : 1));
      },
      first);

  const auto log_step = [=, output = std::move(output)](const EngineBase& now, Logger& logger) {
    logger.log(usual->tag,
               detail::select_values(outputs_beside_metrics(output(now), now), {}, usual->metrics));
    logger.core_->add_after_fetch("throughput", [throughput] { return throughput->take(); });
  };
  const auto log_rest = [=](const EngineBase& now, Logger& logger) {
    const StateBase& state = now.state();
    if (state.optimizer_steps + state.skipped_steps > 0)
      logger.log("skipped_steps", state.skipped_steps);
    if (state.scaler) LossScaleHandler(state.scaler)(now, logger);
    log_metrics(now, logger);
    logger.core_->add_after_fetch("time", [times] { return times->state_dict(); });
  };
  // At an epoch's last iteration the metrics wait for epoch_completed, which may update them.
  const auto step_is_due = [usual](const EngineBase& now, int64_t iteration) {
    return iteration % usual->every == 0 || is_last_of_epoch(now);
  };
  const auto log_rest_if_due = [log_rest](const EngineBase& now, Logger& logger) {
    if (!is_last_of_epoch(now)) log_rest(now, logger);
  };
  attach_handler(engine, log_step,
                 events::iteration_completed.when(step_is_due) | events::epoch_completed);
  attach_handler(engine, log_rest_if_due, events::iteration_completed.every(usual->every));
  attach_handler(engine, log_rest, events::epoch_completed);
}

void Logger::log(std::string_view name, const Value& value) {
  Dict flat;
  detail::flatten(std::string(name), value, flat);
  for (const auto& [key, item] : flat) {
    if (item.kind() != Value::Kind::tensor || detail::fits_in_entries(item.as<at::Tensor>())) {
      core_->add(key, item, Form::plain);
    } else if (const auto& tensor = item.as<at::Tensor>();
               tensor.dim() <= 2 && !tensor.is_complex()) {
      core_->add(key, item, Form::histogram);
    } else {
      core_->warn_once(detail::concat("Logger::log: '", detail::printable(key),
                                      "' is left out, as it is not a real number, vector or "
                                      "matrix; use log_histogram or log_image"));
    }
  }
}

void Logger::log_histogram(std::string_view name, const at::Tensor& values) {
  if (!values.defined() || values.is_complex()) {
    detail::fail("Logger::log_histogram", "expected real numbers for '", name, "', got ",
                 values.defined() ? "complex ones" : "an undefined tensor");
  }
  core_->add(name, values, Form::histogram);
}

void Logger::log_image(std::string_view name, const at::Tensor& image) {
  detail::require_image(image);
  core_->add(name, image, Form::image);
}

void Logger::log_params(const Dict& parameters) {
  Dict flat;
  Dict plain;
  detail::flatten("", parameters, flat);
  for (const auto& [name, value] : flat) {
    const bool is_tensor = value.kind() == Value::Kind::tensor;
    if (name.empty() || (is_tensor && !value.is_number())) {
      detail::fail("Logger::log_params", "expected named booleans, numbers and strings, got '",
                   name, "': ", value);
    }
    plain[detail::printable(name)] = is_tensor ? Value(value.as<double>()) : value;
  }
  core_->add_parameters(plain);
}

void Logger::log_artifact(const std::filesystem::path& path) {
  if (!detail::logging_is_on()) return;
  if (!std::filesystem::exists(path)) {
    detail::fail("Logger::log_artifact", "expected a file or folder, but there is no ", path);
  }
  core_->add_artifact(std::filesystem::absolute(path).lexically_normal());
}

bool Logger::flush() { return core_->flush(); }

}  // namespace firesteel
