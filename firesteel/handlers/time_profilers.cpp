#include "firesteel/handlers/time_profilers.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <unordered_map>

#include "firesteel/core/text.h"
#include "firesteel/io/durable_file.h"

namespace firesteel::detail {

class TimeProfiler::Observer final : public EngineObserver {
 public:
  static constexpr const char* kName = "time profiler";

  explicit Observer(bool by_handler) : by_handler_(by_handler) {}

  void begin(const Span& /*span*/) noexcept override { open_.push_back({Clock::now()}); }

  void end(const Span& span) noexcept override {
    if (open_.empty()) return;  // It was attached from within this span.
    const double whole = std::chrono::duration<double>(Clock::now() - open_.back().since).count();
    const double own = whole - open_.back().nested;
    open_.pop_back();
    if (!open_.empty()) open_.back().nested += whole;
    if (span.kind == Span::Kind::handler) {
      if (span.name != kName) add(by_handler_ ? span.name : "handlers", span.event.name(), own);
    } else {
      const bool launch =
          span.kind == Span::Kind::step && span.event == events::iteration_completed;
      add(launch ? "launch" : span.name, "", own);
    }
  }

  void clear() {
    rows_.clear();
    positions_.clear();
  }

  std::vector<ProfiledTime> results() const {
    std::vector<ProfiledTime> times;
    for (const auto& [time, scatter] : rows_) {
      times.push_back(time);
      if (time.count > 1)
        times.back().deviation = std::sqrt(scatter / static_cast<double>(time.count - 1));
    }
    return times;
  }

 private:
  using Clock = std::chrono::steady_clock;
  struct Open {
    Clock::time_point since;
    double nested = 0;
  };
  struct Row {
    ProfiledTime time;
    double scatter = 0;
  };

  void add(std::string_view name, std::string_view event, double seconds) {
    key_.assign(event).append(1, '\0').append(name);
    const auto [position, is_new] = positions_.try_emplace(key_, rows_.size());
    if (is_new)
      rows_.push_back({{.name = std::string(name), .event = std::string(event), .min = seconds}});
    Row* const row = &rows_[position->second];
    ProfiledTime& time = row->time;
    const double earlier_mean = time.mean;
    time.total += seconds;
    time.min = std::min(time.min, seconds);
    time.max = std::max(time.max, seconds);
    time.mean = time.total / static_cast<double>(++time.count);
    row->scatter += (seconds - earlier_mean) * (seconds - time.mean);
  }

  bool by_handler_;
  std::vector<Open> open_;
  std::vector<Row> rows_;
  std::unordered_map<std::string, size_t> positions_;  // By event and name.
  std::string key_;
};

TimeProfiler::TimeProfiler(bool by_handler) : observer_(std::make_shared<Observer>(by_handler)) {}

void TimeProfiler::attach(EngineBase& engine) const {
  engine.add_observer(observer_);
  const auto begin_run = [observer = observer_](const EngineBase& self) {
    if (self.state().iteration == 0) observer->clear();
  };
  engine.on(events::started, begin_run, {Observer::kName, Order::first});
}

std::vector<ProfiledTime> TimeProfiler::get_results() const { return observer_->results(); }

void TimeProfiler::print_results(std::ostream& out) const {
  const std::vector<ProfiledTime> times = get_results();
  const auto label = [](const ProfiledTime& time) {
    return printable(time.event.empty() ? time.name : time.event + ": " + time.name);
  };
  size_t width = 0;
  for (const ProfiledTime& time : times) width = std::max(width, label(time).size());
  std::ostringstream table;
  const auto line = [&](const std::string& first, const auto&... cells) {
    table << std::left << std::setw(static_cast<int>(width)) << first << std::right;
    ((table << std::setw(12) << cells), ...) << '\n';
  };
  table << std::fixed << std::setprecision(3);
  line("", "calls", "total s", "mean ms", "min ms", "max ms", "std ms");
  for (const ProfiledTime& time : times) {
    line(label(time), time.count, time.total, time.mean * 1e3, time.min * 1e3, time.max * 1e3,
         time.deviation * 1e3);
  }
  out << table.str();
}

void TimeProfiler::write_results(const std::filesystem::path& path) const {
  std::ostringstream table = plain_stream();
  table << "name,event,count,total,mean,min,max,deviation\n";
  for (const ProfiledTime& time : get_results()) {
    table << std::quoted(spreadsheet_text(time.name), '"', '"') << ','
          << std::quoted(spreadsheet_text(time.event), '"', '"') << ',' << time.count;
    for (const double seconds : {time.total, time.mean, time.min, time.max, time.deviation})
      table << ',' << seconds;
    table << '\n';
  }
  write_file_atomically(path, table.str());
}

}  // namespace firesteel::detail
