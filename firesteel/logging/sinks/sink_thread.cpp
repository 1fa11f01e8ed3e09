#include "firesteel/logging/sinks/sink_thread.h"

#include <c10/util/thread_name.h>

#include <algorithm>
#include <ranges>

#include "firesteel/core/console.h"
#include "firesteel/formats/logs/json_format.h"
#include "firesteel/logging/sinks/held_file.h"

namespace firesteel::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto kFirstBackOff = 100ms;
constexpr auto kLongestBackOff = 15000ms;
constexpr auto kFlushDelay = 5s;
constexpr auto kLongestFlushDelay = 60s;
constexpr auto kCancelTime = 1500ms;
constexpr size_t kMostWarnings = 20;
constexpr size_t kLongestBacklog = size_t{16} << 20;

}  // namespace

SinkThread::SinkThread(std::shared_ptr<LogSink> sink, size_t queue_bytes)
    : sink_(std::move(sink)),
      name_(sink_->name()),
      tasks_(queue_bytes),
      flush_delay_(kFlushDelay) {}

void SinkThread::push(TaskQueue::Task task) {
  const std::scoped_lock lock(mutex_);
  if (std::holds_alternative<RunStatus>(task)) ++statuses_;
  const size_t dropped = tasks_.push(std::move(task));
  lost_ += dropped;
  if (dropped > 0 && !std::exchange(has_dropped_, true)) {
    warn(name_, " cannot keep up, so some of its records are being dropped");
  }
  changed_.notify_all();
}

std::string SinkThread::backlog() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> lines;
  size_t bytes = 0;
  const auto add = [&](const LogRecord& record) {
    if (bytes < kLongestBacklog && !record.entries.empty())
      bytes += lines.emplace_back(json_line(record)).size();
  };
  for (const LogRecord* record : tasks_.records()) add(*record);
  for (const LogRecord& record : batch_ | std::views::reverse) add(record);
  std::string text;
  for (const std::string& line : lines | std::views::reverse) text += line;
  return text;
}

void SinkThread::hurry(bool on) {
  const std::scoped_lock lock(mutex_);
  hurried_ = on;
  changed_.notify_all();
}

bool SinkThread::wait(Clock::time_point deadline, bool through_failures) {
  Lock lock(mutex_);
  changed_.wait_until(lock, deadline, [&] { return is_idle() || (failing_ && !through_failures); });
  return is_idle() && lost_ == 0;
}

std::string SinkThread::drain(Clock::duration patience) {
  Lock lock(mutex_);
  Clock::time_point served_at;
  do {
    served_at = served_at_;
  } while (!changed_.wait_for(lock, patience, [this] { return is_idle(); }) &&
           served_at_ != served_at);
  return failing_ ? problem_ : "";
}

void SinkThread::linger(Clock::duration patience) {
  Lock lock(mutex_);
  while (!is_idle()) {
    Clock::time_point until = served_at_ + patience;
    if (called_at_) {
      uint64_t bytes = 0;
      for (const LogRecord& record : batch_) bytes += file_bytes_in(record);
      until = std::max(until, *called_at_ + upload_time(bytes));
    }
    if (Clock::now() >= until) return;
    changed_.wait_until(lock, until);
  }
}

void SinkThread::report_loss(bool for_good) {
  const std::scoped_lock lock(mutex_);
  size_t lost = lost_;
  if (for_good) {
    for (const LogRecord* record : tasks_.records()) lost += values_in(*record);
    for (const LogRecord& record : batch_) lost += values_in(record);
  }
  const std::string cause = failing_ ? ": " + problem_ : "";
  if (lost > reported_) {
    reported_ = lost;
    warn(name_, " did not get ", lost, " of the run's values and files", cause);
  } else if (for_good && failing_ && std::exchange(statuses_, 0) > 0) {
    warn(name_, " did not get the run's final status", cause);
  }
}

bool SinkThread::stop() {
  Lock lock(mutex_);
  stopping_ = true;
  changed_.notify_all();
  if (busy_) sink_->cancel();
  return changed_.wait_for(lock, kCancelTime, [this] { return ended_; });
}

void SinkThread::run() {
  c10::setThreadName("firesteel-log");
  const BrokenPipeGuard guard;
  Lock lock(mutex_);
  while (true) {
    const auto has_work = [this] { return stopping_ || !tasks_.empty(); };
    if (flush_at_) {
      changed_.wait_until(lock, *flush_at_, has_work);
      if (Clock::now() >= *flush_at_) tasks_.push_flush_first();
    } else {
      changed_.wait(lock, has_work);
    }
    if (stopping_) break;
    busy_ = true;
    serve(lock);
    busy_ = false;
    served_at_ = Clock::now();
    changed_.notify_all();
  }
  ended_ = true;
  changed_.notify_all();
}

void SinkThread::serve(Lock& lock) {
  if (tasks_.starts_with_record()) return write_records(lock);
  const TaskQueue::Task task = tasks_.pop();
  if (const auto* start = std::get_if<RunStart>(&task)) {
    std::erase_if(last_steps_, [&](const auto& last) { return last.second > start->step; });
    if (start->step == 0) last_steps_.clear();
    open_ = attempt(lock, 0, [&] {
      for (const auto& [name, step] : sink_->open(*start)) last_steps_[name] = step;
    });
  } else if (const auto* status = std::get_if<RunStatus>(&task)) {
    if (open_) attempt(lock, 1, [&] { sink_->finish(*status); });
    if (statuses_ > 0) --statuses_;
  } else if (flush_at_) {
    flush_at_.reset();
    if (open_) attempt(lock, 0, [&] { flush_sink(); });
  }
}

// A sink that is slow to flush is flushed less often, so that it takes a hundredth of the time.
void SinkThread::flush_sink() {
  const auto began = Clock::now();
  sink_->flush();
  flush_delay_ =
      std::clamp<Clock::duration>(100 * (Clock::now() - began), kFlushDelay, kLongestFlushDelay);
}

void SinkThread::write_records(Lock& lock) {
  batch_ = tasks_.pop_records(lost_);
  remove_repeats();
  size_t values = 0;
  for (const LogRecord& record : batch_) values += values_in(record);
  if (!open_) {
    lost_ += values;
  } else if (!batch_.empty()) {
    attempt(lock, values, [&] { sink_->write(batch_); });
  }
  batch_.clear();
  if (!flush_at_) flush_at_ = Clock::now() + flush_delay_;
}

// A resumed run logs again what the stopped one logged at its checkpoint's step, and its backlog.
void SinkThread::remove_repeats() {
  for (LogRecord& record : batch_) {
    std::erase_if(record.entries, [&](const LogEntry& entry) {
      int64_t& last = last_steps_.try_emplace(entry.name, -1).first->second;
      return std::exchange(last, std::max(last, record.step)) >= record.step;
    });
  }
  std::erase_if(batch_, [](const LogRecord& record) { return values_in(record) == 0; });
}

// A problem that differs from an earlier one only in its numbers is the same.
bool SinkThread::is_news(std::string problem) {
  std::erase_if(problem, [](char c) { return c >= '0' && c <= '9'; });
  return warned_.size() < kMostWarnings && warned_.insert(std::move(problem)).second;
}

bool SinkThread::attempt(Lock& lock, size_t values, const std::function<void()>& call) {
  for (auto back_off = kFirstBackOff; !stopping_;
       back_off = std::min(2 * back_off, kLongestBackOff)) {
    std::optional<std::string> problem;
    std::optional<size_t> rejected;
    called_at_ = Clock::now();
    changed_.notify_all();
    lock.unlock();
    try {
      call();
    } catch (const LogRejected& error) {
      problem = error.what();
      rejected = error.lost.value_or(values);
    } catch (...) {
      problem = message_of(std::current_exception());
    }
    lock.lock();
    called_at_.reset();
    if (stopping_) break;
    const bool was_failing = std::exchange(failing_, problem && !rejected);
    if (!problem) {
      if (was_failing) warn(name_, " works again");
      return true;
    }
    if (rejected) {
      lost_ += *rejected;
      if (is_news("refused " + *problem)) {
        warn(name_, " refused what was logged, and training goes on: ", *problem);
      }
      return false;
    }
    problem_ = *problem;
    if (is_news(*problem) || !was_failing) {
      warn(name_, " failed and will try again; training goes on: ", *problem);
    }
    changed_.notify_all();
    changed_.wait_for(lock, back_off, [this] { return stopping_ || hurried_; });
    if (hurried_) changed_.wait_for(lock, 5 * kFirstBackOff, [this] { return stopping_; });
  }
  return false;
}

}  // namespace firesteel::detail
