#include "firesteel/logging/timeline/timeline.h"

#include "firesteel/io/growing_file.h"
#include "firesteel/logging/records/values.h"
#include "firesteel/logging/timeline/trace.h"

namespace firesteel {
namespace {

/// Passes one engine's spans on. Its epochs, which begin inside handlers, get their own track.
class EngineTracer final : public EngineObserver {
 public:
  EngineTracer(std::shared_ptr<detail::ChromeTrace> trace, const StateBase& state, std::string name)
      : trace_(std::move(trace)),
        state_(state),
        name_(std::move(name)),
        epochs_(trace_->add_track(name_ + " epochs")) {}

  void begin(const Span& span) noexcept override {
    const bool is_handler = span.kind == Span::Kind::handler;
    if (!is_handler) open_epoch();  // A resumed run has no epoch_started.
    category_.assign(name_);
    if (is_handler) category_.append(",").append(span.event.name());
    const bool is_launch = !is_handler && span.event == events::iteration_completed;
    const int64_t iteration = state_.iteration + (span.kind == Span::Kind::data ? 1 : 0);
    trace_->open({is_launch ? "launch" : span.name, category_, iteration});
  }

  void end(const Span& /*span*/) noexcept override { trace_->close(); }

  void open_epoch() {
    if (std::exchange(in_epoch_, true)) return;
    trace_->open({detail::concat("epoch ", state_.epoch), name_}, epochs_);
  }

  void close_epoch() {
    if (std::exchange(in_epoch_, false)) trace_->close(epochs_);
  }

  void run_ended(const EngineBase& engine) {
    close_epoch();
    if (detail::outermost_engine() != &engine) return;
    try {
      trace_->save();
    } catch (const std::exception& error) {
      detail::warn("Timeline: ", detail::message_of(error));
    }
  }

 private:
  std::shared_ptr<detail::ChromeTrace> trace_;
  const StateBase& state_;  // Its engine owns this object.
  std::string name_;
  std::string category_;
  uint32_t epochs_;
  bool in_epoch_ = false;
};

}  // namespace

Timeline::Timeline(const std::filesystem::path& path, const TimelineOptions& options)
    : trace_(std::make_shared<detail::ChromeTrace>(detail::fixed_path("Timeline", path),
                                                   options.max_spans)) {
  if (detail::logging_is_on()) detail::add_device_listener(trace_);
}

void Timeline::attach(EngineBase& engine, const std::string& name) const {
  if (!detail::logging_is_on()) return;
  const auto tracer = std::make_shared<EngineTracer>(trace_, engine.state(), name);
  const auto close_epoch = [tracer](EngineBase&) { tracer->close_epoch(); };
  const auto run_ended = [tracer](EngineBase& now) { tracer->run_ended(now); };
  const HandlerOptions first{.name = "Timeline", .order = Order::first};
  const HandlerOptions last{.name = "Timeline", .order = Order::last};
  engine.add_observer(tracer);
  engine.on(events::epoch_started, [tracer] { tracer->open_epoch(); }, first);
  engine.on(
      events::epoch_completed,
      [=](EngineBase& e) { e.defer(close_epoch, last.name, Phase::release); }, last);
  engine.on(
      events::completed | events::interrupt,
      [=](EngineBase& e) { e.defer(run_ended, last.name, Phase::release); }, last);
  engine.on(events::exception_raised, run_ended, last);
}

void Timeline::save() const {
  if (detail::logging_is_on()) trace_->save();
}

}  // namespace firesteel
