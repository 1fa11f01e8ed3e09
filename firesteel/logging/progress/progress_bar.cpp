#include "firesteel/logging/progress/progress_bar.h"

#include <algorithm>
#include <map>
#include <thread>

#include "firesteel/core/text.h"
#include "firesteel/devices/activity.h"
#include "firesteel/io/number_text.h"
#include "firesteel/logging/progress/progress_layout.h"
#include "firesteel/logging/records/values.h"

namespace firesteel {
namespace detail {

class EngineBar;

namespace {

// The bars on a descriptor whose engines run now, the outermost first. Its Terminal's mutex guards
// them.
std::vector<EngineBar*>& bars_running_on(int descriptor) {
  static std::mutex guard;
  static auto& bars = *new std::map<int, std::vector<EngineBar*>>;  // A bar may outlive `main`.
  const std::scoped_lock lock(guard);
  return bars[descriptor];
}

}  // namespace

/// One engine's bar.
class EngineBar final : public DeviceListener, public std::enable_shared_from_this<EngineBar> {
 public:
  EngineBar(ProgressBarOptions options, OutputReader output)
      : options_(std::move(options)),
        output_(std::move(output)),
        terminal_(Terminal::of(options_.descriptor)) {
    options_.description = printable(options_.description);
  }
  ~EngineBar() override { stop(); }

  void iteration_started(const EngineBase& engine) {
    if (counting_) return;
    counting_ = true;
    const StateBase& state = engine.state();
    epoch_began_ = drawn_ = Clock::now();
    first_ = mark_ = state.iteration - 1;
    if (!logging_is_on()) return;
    const std::scoped_lock lock(terminal_->mutex);
    thread_ = std::this_thread::get_id();
    if (std::ranges::count(running_, this) == 0) running_.push_back(this);
    compiled_ = {};
    describe(state, state.iteration_in_epoch - 1);
    if (terminal_->is_live()) draw();
  }

  void iteration_completed(EngineBase& engine) {
    const auto period = terminal_->is_live() ? options_.refresh : options_.line_interval;
    if (Clock::now() - drawn_ < period || !logging_is_on()) return;
    // By then a deferred device has been given the whole step, so reading does not split it.
    engine.defer([self = shared_from_this()](EngineBase& later) { self->refresh(later); },
                 "ProgressBar", Phase::log);
  }

  // Gives the line to the epoch's handlers.
  void epoch_ending(const EngineBase& engine) {
    const double seconds = Seconds(Clock::now() - epoch_began_).count();
    epoch_rate_ = counting_ ? double(engine.state().iteration - first_) / seconds : 0;
    const std::scoped_lock lock(terminal_->mutex);
    counting_ = false;
    ending_ = true;
    terminal_->clear();
  }

  void epoch_ended(const EngineBase& engine) {
    if (!logging_is_on()) return;
    const StateBase& state = engine.state();
    const std::vector<Cell> metrics = options_.table ? read_metrics(engine) : std::vector<Cell>();
    const std::scoped_lock lock(terminal_->mutex);
    ending_ = false;
    const std::vector<Cell> nested = std::exchange(nested_, {});
    if (!options_.table) return;
    if (EngineBar* parent = outer()) return parent->add_nested(options_.description, metrics);
    std::vector<Cell> row{{"epoch", std::to_string(state.epoch)},
                          {"time", clock_time(state.times.epoch)},
                          {"it/s", short_number(epoch_rate_)}};
    row.insert(row.end(), metrics.begin(), metrics.end());
    row.insert(row.end(), nested.begin(), nested.end());
    table_.print(row, *terminal_);
  }

  void stop() {
    const std::scoped_lock lock(terminal_->mutex);
    counting_ = ending_ = false;
    if (std::erase(running_, this) > 0) terminal_->clear();
  }

  void begin(DeviceActivity activity) noexcept override { set_compiling(activity, true); }
  void end(DeviceActivity activity) noexcept override { set_compiling(activity, false); }

 private:
  using Clock = std::chrono::steady_clock;
  using Seconds = std::chrono::duration<double>;

  EngineBar* outer() const {
    EngineBar* found = nullptr;
    for (EngineBar* other : running_) {
      if (other == this) break;
      if (other->thread_ == thread_) found = other;
    }
    return found;
  }

  void add_nested(const std::string& description, const std::vector<Cell>& metrics) {
    if (ending_ && options_.table) {
      for (const auto& [name, text] : metrics) {
        nested_.push_back({join_names(description, name), text});
      }
    } else if (!metrics.empty()) {
      std::string line = description;
      for (const auto& [name, text] : metrics) {
        line += concat(line.empty() ? "" : "  ", name, ' ', text);
      }
      terminal_->print(line);
    }
  }

  std::vector<Cell> read_metrics(const EngineBase& engine) const {
    std::vector<Cell> cells;
    std::vector<Value> values;
    for (const auto& [name, value] :
         select_values(output_(engine), engine.state().metrics, options_.metrics)) {
      if (!value.is_number()) continue;
      cells.push_back({printable(name), ""});
      values.push_back(value);
    }
    std::vector<Value*> pointers;
    pointers.reserve(values.size());
    for (Value& value : values) pointers.push_back(&value);
    fetch_to_host(pointers);
    for (size_t i = 0; i < cells.size(); ++i) cells[i].text = short_number(values[i].as<double>());
    return cells;
  }

  void refresh(const EngineBase& engine) {
    std::vector<Cell> metrics = read_metrics(engine);
    const StateBase& state = engine.state();
    const std::scoped_lock lock(terminal_->mutex);
    // A compile happens once, so it says nothing about the time left.
    const Seconds elapsed = Clock::now() - drawn_ - std::exchange(compiled_, {});
    constexpr double kMemory = 0.8;
    recent_seconds_ = kMemory * recent_seconds_ + std::max(elapsed.count(), 1e-9);
    recent_iterations_ = kMemory * recent_iterations_ + double(state.iteration - mark_);
    mark_ = state.iteration;
    drawn_ = Clock::now();
    line_.metrics = std::move(metrics);
    describe(state, state.iteration_in_epoch);
    draw();
  }

  void describe(const StateBase& state, int64_t done) {
    line_.title = options_.description;
    if (line_.title.empty() || state.max_epochs != 1) {
      line_.title += concat(line_.title.empty() ? "" : " ", "epoch ", state.epoch);
      if (state.max_epochs) line_.title += concat('/', *state.max_epochs);
    }
    const int64_t before = state.iteration - state.iteration_in_epoch;
    std::optional<int64_t> length = state.epoch_length;
    std::optional<int64_t> left;  // In the whole run.
    if (state.max_iters) {
      left = *state.max_iters - before - done;
      length = std::min(length.value_or(*state.max_iters), *state.max_iters - before);
    } else if (length && state.max_epochs) {
      left = (*state.max_epochs - state.epoch + 1) * *length - done;
    }
    line_.count = length ? concat(done, '/', *length) : concat(done, " it");
    line_.fraction = length ? std::optional(double(done) / double(*length)) : std::nullopt;
    if (recent_iterations_ == 0) return;
    const double rate = recent_iterations_ / recent_seconds_;
    line_.rate = rate >= 1 ? short_number(rate) + " it/s" : short_number(1 / rate) + " s/it";
    line_.time = left ? clock_time(double(*left) / rate) + " left"
                      : clock_time(Seconds(Clock::now() - epoch_began_).count());
  }

  void draw() {
    const std::string text = lay_out(line_, *terminal_);
    terminal_->is_live() ? terminal_->show(text) : terminal_->print(text);
  }

  void set_compiling(DeviceActivity activity, bool compiling) {
    if (activity != DeviceActivity::compile) return;
    const std::scoped_lock lock(terminal_->mutex);
    const auto now = Clock::now();
    if (compiling) {
      compile_began_ = now;
    } else {
      compiled_ += now - compile_began_;
    }
    if (running_.empty() || running_.back() != this) return;
    line_.compiling = compiling;
    if (terminal_->is_live()) {
      compiling || !ending_ ? draw() : terminal_->clear();
    } else if (compiling && (!announced_ || now - *announced_ >= options_.line_interval)) {
      announced_ = now;
      terminal_->print(line_.title + "  XLA is compiling");
    }
  }

  ProgressBarOptions options_;
  OutputReader output_;
  std::shared_ptr<Terminal> terminal_;
  std::vector<EngineBar*>& running_ = bars_running_on(options_.descriptor);
  EpochTable table_;
  BarLine line_;
  std::vector<Cell> nested_;  // The metrics of engines that ran in this epoch's handlers.
  std::thread::id thread_;
  bool counting_ = false;  // From an epoch's first iteration, which after a resume may be any.
  bool ending_ = false;    // While the handlers of epoch_completed run.
  int64_t first_ = 0;
  int64_t mark_ = 0;  // The iteration at `drawn_`.
  double recent_iterations_ = 0;
  double recent_seconds_ = 0;
  double epoch_rate_ = 0;
  Clock::time_point epoch_began_, drawn_, compile_began_;
  std::optional<Clock::time_point> announced_;
  Clock::duration compiled_{};  // Since `drawn_`.
};

}  // namespace detail

ProgressBar::ProgressBar(ProgressBarOptions options) : options_(std::move(options)) {
  const bool valid = options_.refresh.count() >= 0 && options_.line_interval.count() >= 0;
  if (!valid) {
    detail::fail("ProgressBar",
                 "expected a refresh and a line_interval of at least 0 seconds, got ",
                 options_.refresh.count(), " and ", options_.line_interval.count());
  }
}

void ProgressBar::attach(EngineBase& engine, detail::OutputReader output) const {
  const auto bar = std::make_shared<detail::EngineBar>(options_, std::move(output));
  detail::add_device_listener(bar);
  const HandlerOptions first{.name = "ProgressBar", .order = Order::first};
  const HandlerOptions last{.name = "ProgressBar", .order = Order::last};
  engine.on(events::iteration_started, [bar](EngineBase& e) { bar->iteration_started(e); }, first);
  engine.on(
      events::iteration_completed, [bar](EngineBase& e) { bar->iteration_completed(e); }, last);
  engine.on(events::epoch_completed, [bar](EngineBase& e) { bar->epoch_ending(e); }, first);
  const auto print_row = [bar](EngineBase& e) { bar->epoch_ended(e); };
  engine.on(
      events::epoch_completed,
      [=](EngineBase& e) { e.defer(print_row, "ProgressBar", Phase::log); }, last);
  engine.on(
      events::terminate | events::completed | events::interrupt | events::exception_raised,
      [bar] { bar->stop(); }, first);
}

void ProgressBar::log_message(std::string_view message) const {
  if (!detail::logging_is_on()) return;
  const auto terminal = detail::Terminal::of(options_.descriptor);
  const std::scoped_lock lock(terminal->mutex);
  terminal->print(message);
}

}  // namespace firesteel
