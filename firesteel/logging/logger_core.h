#pragma once

#include <mutex>
#include <optional>
#include <set>

#include "firesteel/io/process/forks.h"
#include "firesteel/logging/logger.h"
#include "firesteel/logging/records/series_names.h"
#include "firesteel/logging/sink_worker.h"

namespace firesteel::detail {

/// What the copies of a Logger share: the run, the values that wait for a fetch, and the sinks.
class LoggerCore : public std::enable_shared_from_this<LoggerCore> {
 public:
  enum class Form : uint8_t { plain, histogram, image };

  explicit LoggerCore(LoggerOptions options);
  LoggerCore(const LoggerCore&) = delete;
  LoggerCore& operator=(const LoggerCore&) = delete;
  ~LoggerCore();

  void follow(EngineBase& trainer);
  bool follows(const EngineBase& engine) const { return &engine.state() == trainer_; }
  void add_sink(std::shared_ptr<LogSink> sink);

  void add(std::string_view name, Value value, Form form);
  /// For numbers that depend on the clock, which is right only once the device has caught up.
  void add_after_fetch(std::string prefix, std::function<Dict()> numbers);
  void add_parameters(const Dict& flat);
  void add_artifact(const std::filesystem::path& path);
  void warn_once(const std::string& message);

  /// The number by which `SeriesNames` knows the engine.
  int64_t source_of(EngineBase& engine);
  /// Runs `log`, whose values are those of that source.
  void log_as(int64_t source, const std::function<void()>& log);
  /// Keeps a name for the trainer.
  void reserve(const std::string& name);

  /// Runs `handler` in the engine's phase of logging, and a commit after all such handlers.
  void defer(EngineBase& engine, std::function<void(EngineBase&)> handler);
  bool flush();
  HomeProcess home() const { return home_; }

  Dict state_dict() const;
  void load_state_dict(const Dict& state);

 private:
  struct Pending {
    std::string name;
    Value value;
    Form form;
    std::optional<Goal> goal;
  };

  /// False on ranks that do not log, and during a trial run.
  static bool is_logging();
  /// In a forked child, takes over a logger that has written nothing yet, and refuses any other.
  void move_to_this_process();
  void plan_for_exit();
  void take_locks();
  void open(const EngineBase& trainer);
  void begin_log();
  void log_without_run();
  void advance(const StateBase& state);
  /// As `finish`, and throws if a file cannot be written.
  void complete(RunStatus status);
  void finish(RunStatus status);
  /// Fetches what is pending, and hands it to the sinks as one record.
  void commit();
  void send(LogRecord record);
  void keep_for_run(LogRecord record);
  void send_backlogs();
  void finish_at_exit();
  SinkWorker::Clock::duration patience() const;
  bool wait(bool through_failures);
  void wait_for_the_last_time();
  LogRecord new_record() const;

  LoggerOptions options_;
  const StateBase* trainer_ = nullptr;  // Only ever compared.
  std::optional<EngineRef> trainer_ref_;

  mutable std::recursive_mutex mutex_;
  std::vector<std::unique_ptr<SinkWorker>> workers_;
  std::vector<std::filesystem::path> locations_;
  std::vector<std::shared_ptr<void>> locks_;  // Of those, during a run.
  HomeProcess home_;
  std::shared_ptr<void> at_exit_;
  std::string id_;
  bool was_loaded_ = false;
  std::vector<std::string> backlogs_;  // What each sink lacked when the loaded state was saved.
  std::optional<RunStart> run_;        // Empty until the trainer first starts.
  bool running_ = false;
  bool between_iterations_ = false;  // While a deferred handler runs, which a commit follows.
  int64_t step_ = 0;
  int64_t epoch_ = 0;
  // A later run of the trainer that starts from iteration 0 goes on from the last step of the
  // earlier one.
  int64_t runs_ = 0;
  int64_t earlier_steps_ = 0;
  int64_t earlier_epochs_ = 0;
  SeriesNames names_;
  std::vector<EngineRef> engines_;  // The sources after the trainer.
  int64_t source_ = SeriesNames::kTrainer;
  std::vector<Pending> pending_;
  std::vector<std::pair<std::string, std::function<Dict()>>> after_fetch_;
  // Logged before the run, when it is not known to be new. A baseline has step 0.
  std::vector<LogRecord> early_;
  bool follows_whole_run_ = false;  // The last of those came after a run that reached its limit.
  Dict parameters_;
  std::set<std::string> warned_;
};

}  // namespace firesteel::detail
