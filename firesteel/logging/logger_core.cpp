// LoggerCore's runs: their starts and ends, the sinks, and what a checkpoint keeps.

#include "firesteel/logging/logger_core.h"

#include <random>
#include <sstream>

#include "firesteel/core/text.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/trial.h"
#include "firesteel/formats/logs/json_format.h"
#include "firesteel/handlers/checkpoint/stop_on_signal.h"
#include "firesteel/io/process/at_exit.h"
#include "firesteel/logging/records/values.h"
#include "firesteel/logging/sinks/log_owner.h"

namespace firesteel::detail {
namespace {

constexpr size_t kRunIdDigits = 32;
constexpr std::string_view kHexDigits = "0123456789abcdef";

// Not from LibTorch's generator, whose numbers belong to the training.
std::string new_run_id() {
  std::random_device random;
  std::string id;
  while (id.size() < kRunIdDigits) id += kHexDigits[random() % kHexDigits.size()];
  return id;
}

std::string numbers_in(const std::vector<LogRecord>& records) {
  std::string text;
  for (const LogRecord& record : records) {
    for (const auto& [name, value] : record.entries) {
      text += concat("\n  ", name);
      if (const auto* number = std::get_if<double>(&value)) text += concat(" = ", Value(*number));
    }
  }
  return text;
}

bool is_file_log(const std::filesystem::path& location) {
  std::error_code ignored;
  return !location.empty() && !std::filesystem::is_other(location, ignored);
}

}  // namespace

bool LoggerCore::is_logging() { return logging_is_on() && !TrialScope::active(); }

LoggerCore::LoggerCore(LoggerOptions options) : options_(std::move(options)), id_(new_run_id()) {
  if (!options_.folder.empty()) options_.folder = std::filesystem::absolute(options_.folder);
}

LoggerCore::~LoggerCore() {
  log_without_run();
  if (running_) {
    for (const auto& worker : workers_) worker->push(RunStatus::stopped);
  }
  wait_for_the_last_time();
}

void LoggerCore::follow(EngineBase& trainer) {
  trainer_ = &trainer.state();
  trainer_ref_ = trainer;
  const auto self = shared_from_this();
  track_state(trainer, "Logger", self);
  plan_for_exit();
  const HandlerOptions first{.name = "Logger", .order = Order::first};
  const HandlerOptions last{.name = "Logger", .order = Order::last};
  // Deferred, so that it comes after any handler that resumes from a checkpoint.
  const auto open = [self](EngineBase& engine) { self->open(engine); };
  trainer.on(
      events::started, [open](EngineBase& engine) { engine.defer(open, "Logger", Phase::log); },
      last);
  trainer.on(events::iteration_started, [self](EngineBase& e) { self->advance(e.state()); }, first);
  trainer.on(
      events::iteration_completed | events::epoch_completed,
      [self](EngineBase& engine) {
        const std::scoped_lock lock(self->mutex_);
        if (!self->pending_.empty()) self->defer(engine, [](EngineBase&) {});
      },
      last);
  trainer.on(
      events::completed,
      [self](EngineBase& engine) {
        const RunStatus status = is_stopping_on_signal() ? RunStatus::stopped : RunStatus::finished;
        engine.defer([=](EngineBase&) { self->complete(status); }, "Logger", Phase::release);
      },
      last);
  trainer.on(events::exception_raised, [self] { self->finish(RunStatus::failed); }, last);
  if (trainer.is_running()) open(trainer);
}

void LoggerCore::add_sink(std::shared_ptr<LogSink> sink) {
  const std::scoped_lock lock(mutex_);
  if (!logging_is_on()) return;
  if (running_) locks_.push_back(lock_log(sink->location()));
  locations_.push_back(sink->location());
  workers_.push_back(std::make_unique<SinkWorker>(std::move(sink), options_.queue_bytes));
  if (!run_) return;
  workers_.back()->push(*run_);
  LogRecord record = new_record();
  record.parameters = parameters_;
  workers_.back()->push(std::move(record));
}

void LoggerCore::plan_for_exit() {
  at_exit_ = detail::finish_at_exit([weak = weak_from_this()] {
    if (const auto core = weak.lock()) core->finish_at_exit();
  });
}

void LoggerCore::move_to_this_process() {
  if (home_.is_here()) return;
  if (std::ranges::any_of(workers_, &SinkWorker::has_started)) {
    fail("Logger", "this process was forked from one in which the logger had begun to write; ",
         "fork before the run starts, or give the child a logger and a folder of its own");
  }
  home_ = {};
  plan_for_exit();
}

void LoggerCore::take_locks() {
  locks_.clear();
  std::vector<std::shared_ptr<void>> locks;
  std::ranges::transform(locations_, std::back_inserter(locks), lock_log);
  locks_ = std::move(locks);
}

void LoggerCore::open(const EngineBase& trainer) {
  if (!is_logging()) return;
  const std::scoped_lock lock(mutex_);
  move_to_this_process();
  take_locks();
  const int64_t runs = history_of(trainer).runs;
  if (std::exchange(runs_, runs) != runs && trainer.state().iteration == 0) {
    earlier_steps_ = step_;
    earlier_epochs_ = epoch_;
  }
  step_ = earlier_steps_ + trainer.state().iteration;
  epoch_ = earlier_epochs_ + trainer.state().epoch;
  begin_log();
}

void LoggerCore::begin_log() {
  run_ = {.id = id_, .step = step_};
  const std::filesystem::path history = options_.folder / "report.jsonl";
  if (std::exchange(was_loaded_, false) && step_ > 0 && !options_.folder.empty() &&
      may_be_log_of(history, id_))
    run_->history = history;
  running_ = true;
  for (const auto& worker : workers_) worker->push(*run_);
  send_backlogs();
  LogRecord first = new_record();
  first.parameters = parameters_;
  send(std::move(first));
  for (LogRecord& record : std::exchange(early_, {})) {
    // A resumed run has logged its baseline already.
    if (step_ > 0 && record.step == 0) record.entries.clear();
    record.step = step_;
    record.epoch = epoch_;
    send(std::move(record));
  }
}

// A program that only evaluates ends with no run. Its values go to the logs, unless that would move
// or cut the rows of a run.
void LoggerCore::log_without_run() {
  const auto has_values = [](const LogRecord& record) { return !record.entries.empty(); };
  if (run_ || std::ranges::none_of(early_, has_values)) return;
  try {
    take_locks();
    const bool goes_on = was_loaded_ && follows_whole_run_;
    for (const std::filesystem::path& location : locations_) {
      if (location.empty()) continue;
      if (!may_be_log_of(location, goes_on ? id_ : "") ||
          (!goes_on && std::filesystem::is_regular_file(location))) {
        throw Error(concat(location.parent_path(), " has the log of another or an unfinished run;",
                           " give an evaluation a folder of its own"));
      }
    }
    step_ = early_.back().step;
    epoch_ = early_.back().epoch;
    begin_log();
    finish(step_ == 0 || goes_on ? RunStatus::finished : RunStatus::stopped);
  } catch (const std::exception& error) {
    warn("Logger: the trainer never ran, and ", message_of(error),
         ". Not logged:", numbers_in(std::exchange(early_, {})));
  }
}

// A process may be killed when a checkpoint is on the disk and the rows before it are still queued.
void LoggerCore::send_backlogs() {
  const std::vector<std::string> backlogs = std::exchange(backlogs_, {});
  for (size_t i = 0; backlogs.size() == workers_.size() && i < workers_.size(); ++i) {
    std::istringstream lines(backlogs[i]);
    for (std::string text; std::getline(lines, text);) {
      auto line = parse_json_line(text);
      if (line && line->record.step <= step_) workers_[i]->push(std::move(line->record));
    }
  }
}

void LoggerCore::advance(const StateBase& state) {
  if (TrialScope::active()) return;
  const std::scoped_lock lock(mutex_);
  commit();
  step_ = earlier_steps_ + state.iteration;
  epoch_ = earlier_epochs_ + state.epoch;
}

// A device may have been shut down by now.
void LoggerCore::finish_at_exit() {
  const std::scoped_lock lock(mutex_);
  std::erase_if(pending_, [](const Pending& item) {
    return item.value.kind() == Value::Kind::tensor && !item.value.as<at::Tensor>().is_cpu();
  });
  log_without_run();
  finish(RunStatus::stopped);
  wait_for_the_last_time();
}

void LoggerCore::complete(RunStatus status) {
  const std::scoped_lock lock(mutex_);
  if (!running_) return;
  move_to_this_process();
  commit();
  for (size_t i = 0; i < workers_.size(); ++i) {
    if (!is_file_log(locations_[i])) continue;
    if (const std::string problem = workers_[i]->drain(patience()); !problem.empty())
      fail("Logger", "the log ", locations_[i], " lacks some of the run's values: ", problem);
  }
  finish(status);
}

// It throws nothing, since an error or the end of the process may be under way.
void LoggerCore::finish(RunStatus status) {
  const std::scoped_lock lock(mutex_);
  if (!running_ || !home_.is_here()) return;
  try {
    commit();
  } catch (const std::exception& error) {
    warn_once("Logger: could not read what was logged: " + message_of(error));
  }
  running_ = false;
  for (const auto& worker : workers_) worker->push(status);
  wait(/*through_failures=*/false);
  locks_.clear();
}

bool LoggerCore::flush() {
  const std::scoped_lock lock(mutex_);
  move_to_this_process();
  commit();
  return wait(/*through_failures=*/true);
}

SinkWorker::Clock::duration LoggerCore::patience() const {
  return std::chrono::duration_cast<SinkWorker::Clock::duration>(
      std::min(options_.flush_timeout, std::chrono::duration<double>(1e8)));
}

bool LoggerCore::wait(bool through_failures) {
  const auto deadline = SinkWorker::Clock::now() + patience();
  for (const auto& worker : workers_) worker->push(SinkWorker::Flush{});
  bool all = true;
  for (const auto& worker : workers_) all &= worker->wait(deadline, through_failures);
  return all;
}

void LoggerCore::wait_for_the_last_time() {
  wait(/*through_failures=*/true);
  for (const auto& worker : workers_) worker->linger(patience());
}

LogRecord LoggerCore::new_record() const {
  return {.step = step_, .epoch = epoch_, .time = seconds_since_1970()};
}

Dict LoggerCore::state_dict() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> backlogs = backlogs_;
  // In a forked child, a sink's queue may be locked for good.
  for (size_t i = backlogs.size(); i < workers_.size(); ++i)
    backlogs.push_back(home_.is_here() ? workers_[i]->backlog() : "");
  return {{"run", id_},
          {"runs", runs_},
          {"step", step_},
          {"epoch", epoch_},
          {"earlier_steps", earlier_steps_},
          {"earlier_epochs", earlier_epochs_},
          {"names", names_.state_dict()},
          {"backlogs", backlogs}};
}

void LoggerCore::load_state_dict(const Dict& state) {
  const std::string& id = state.get<std::string>("run");
  if (id.size() != kRunIdDigits || id.find_first_not_of(kHexDigits) != std::string::npos) {
    fail("Logger", "expected a run id of 32 hexadecimal digits, got '", printable(id), "'");
  }
  const std::scoped_lock lock(mutex_);
  id_ = id;
  was_loaded_ = true;
  if (!state.contains("runs")) return;  // Format 1 has the id alone.
  runs_ = state.get<int64_t>("runs");
  step_ = state.get<int64_t>("step");
  epoch_ = state.get<int64_t>("epoch");
  earlier_steps_ = state.get<int64_t>("earlier_steps");
  earlier_epochs_ = state.get<int64_t>("earlier_epochs");
  names_.load_state_dict(state.get<Dict>("names"));
  backlogs_ = state.get<std::vector<std::string>>("backlogs");
}

}  // namespace firesteel::detail
