// LoggerCore's values: their way from a call of `log` to a record for the sinks.

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>

#include "firesteel/core/step_boundary.h"
#include "firesteel/core/text.h"
#include "firesteel/distributed/hosts.h"
#include "firesteel/engine/access.h"
#include "firesteel/logging/logger_core.h"
#include "firesteel/logging/records/entries.h"
#include "firesteel/logging/records/values.h"
#include "firesteel/logging/sinks/held_file.h"

namespace firesteel::detail {

int64_t LoggerCore::source_of(EngineBase& engine) {
  if (follows(engine)) return SeriesNames::kTrainer;
  const std::scoped_lock lock(mutex_);
  auto found = std::ranges::find_if(engines_, [&](const EngineRef& known) {
    return !known.expired() && &known.get() == &engine;
  });
  // An evaluator that is made anew for each evaluation goes on with the series of the last.
  if (found == engines_.end()) found = std::ranges::find_if(engines_, &EngineRef::expired);
  if (found == engines_.end()) found = engines_.emplace(found, engine);
  *found = engine;
  return found - engines_.begin() + 1;
}

void LoggerCore::log_as(int64_t source, const std::function<void()>& log) {
  const std::scoped_lock lock(mutex_);
  const auto restore =
      c10::make_scope_exit([this, outer = std::exchange(source_, source)] { source_ = outer; });
  log();
}

void LoggerCore::reserve(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  names_.name_for(SeriesNames::kTrainer, printable(name));
}

void LoggerCore::add(std::string_view name, Value value, Form form) {
  if (name.empty()) fail("Logger::log", "expected a name, got an empty string");
  // What a step keeps is a result of its program, so every host keeps it until the step has ended.
  if (EngineBase* const run = outermost_engine();
      run != nullptr && value.kind() == Value::Kind::tensor && has_peer_hosts() &&
      (ActivityScope::current() == ActivityScope::step || EngineAccess::loop(*run).is_in_step())) {
    return defer(*run, [self = shared_from_this(), name = std::string(name), form,
                        kept = value.as<at::Tensor>().detach().clone()](EngineBase& /*engine*/) {
      run_apart_from_hosts([&] { self->add(name, kept, form); });
    });
  }
  if (!is_logging()) return;
  const std::scoped_lock lock(mutex_);
  std::optional<Goal> goal;
  const auto engine = source_ == SeriesNames::kTrainer ? trainer_ref_ : engines_[source_ - 1];
  // At other times this may be another thread than the engine's.
  if (between_iterations_ && engine && !engine->expired())
    goal = goal_of_logged(engine->get(), name, value);
  // Between iterations, weights and gradients stay as they are until the commit.
  if (value.kind() == Value::Kind::tensor &&
      (between_iterations_ ? form == Form::plain : running_)) {
    value = value.as<at::Tensor>().detach().clone();
  }
  pending_.push_back({names_.name_for(source_, printable(name)), std::move(value), form, goal});
  if (!running_ && !between_iterations_) commit();
}

void LoggerCore::add_after_fetch(std::string prefix, std::function<Dict()> numbers) {
  const std::scoped_lock lock(mutex_);
  after_fetch_.emplace_back(std::move(prefix), std::move(numbers));
}

void LoggerCore::add_parameters(const Dict& flat) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [name, value] : flat) parameters_[name] = value;
  if (!run_ || !logging_is_on()) return;
  LogRecord record = new_record();
  record.parameters = flat;
  send(std::move(record));
}

void LoggerCore::add_artifact(const std::filesystem::path& path) {
  const std::scoped_lock lock(mutex_);
  LogRecord record = new_record();
  record.artifacts = {path};
  record.held_files = hold_files(record.artifacts);
  send(std::move(record));
}

void LoggerCore::warn_once(const std::string& message) {
  const std::scoped_lock lock(mutex_);
  if (warned_.insert(message).second) warn(message);
}

void LoggerCore::defer(EngineBase& engine, std::function<void(EngineBase&)> handler) {
  const auto commit = [self = shared_from_this()](EngineBase&) { self->commit(); };
  engine.defer(
      [this, commit, handler = std::move(handler)](EngineBase& later) {
        const std::scoped_lock lock(mutex_);
        const auto restore = c10::make_scope_exit(
            [this, was = std::exchange(between_iterations_, true)] { between_iterations_ = was; });
        handler(later);
        later.defer(commit, "Logger", Phase::log);
      },
      "Logger", Phase::log);
}

void LoggerCore::commit() {
  const std::scoped_lock lock(mutex_);
  if (pending_.empty() && after_fetch_.empty()) return;
  std::vector<Pending> batch = std::exchange(pending_, {});
  LogRecord record = new_record();
  std::vector<Value*> values;
  values.reserve(batch.size());
  for (Pending& item : batch) values.push_back(&item.value);
  // A deferred device reports an error of the step only once, at the next read, which may be this.
  fetch_to_host(values);
  for (const auto& [name, value, form, goal] : batch) {
    if (form == Form::histogram) {
      record.entries.push_back({name, histogram_of(value.as<at::Tensor>())});
    } else if (form == Form::image) {
      record.entries.push_back({name, image_of(value.as<at::Tensor>())});
    } else {
      const size_t first = record.entries.size();
      add_entries(name, value, record.entries);
      for (size_t i = first; goal && i < record.entries.size(); ++i)
        record.goals[record.entries[i].name] = *goal;
    }
  }
  for (const auto& [prefix, numbers] : std::exchange(after_fetch_, {})) {
    for (const auto& [name, value] : numbers()) {
      // The clock has moved on since an earlier reading at this step.
      const std::string key = join_names(prefix, name);
      const bool is_read = names_.has_value(key, step_) ||
                           std::ranges::count(record.entries, key, &LogEntry::name) > 0;
      if (!is_read) add_entries(key, value, record.entries);
    }
  }
  for (LogEntry& entry : record.entries) {
    auto* matrix = std::get_if<LogMatrix>(&entry.value);
    const int64_t classes = std::ssize(options_.class_names);
    if (matrix && matrix->rows == classes && matrix->columns == classes) {
      matrix->labels = options_.class_names;
    }
  }
  send(std::move(record));
}

void LoggerCore::keep_for_run(LogRecord record) {
  record.step = record.epoch = 0;
  if (trainer_ref_ && !trainer_ref_->expired()) {
    const EngineBase& trainer = trainer_ref_->get();
    // An unbroken run would not have fired `started` here, unless more epochs begin.
    if (!trainer.is_running() || history_of(trainer).is_new_leg) {
      record.step = earlier_steps_ + trainer.state().iteration;
      record.epoch = earlier_epochs_ + trainer.state().epoch;
    }
    follows_whole_run_ = record.step > 0 && !trainer.has_unfinished_run();
  }
  early_.push_back(std::move(record));
}

void LoggerCore::send(LogRecord record) {
  move_to_this_process();
  if (!run_) return keep_for_run(std::move(record));
  names_.tell_apart(record);
  for (const auto& worker : workers_) worker->push(record);
}

}  // namespace firesteel::detail
