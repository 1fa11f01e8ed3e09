#include "firesteel/logging/sink_worker.h"

#include <c10/util/thread_name.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <optional>
#include <set>

namespace firesteel::detail {
namespace {

using namespace std::chrono_literals;

constexpr auto kFirstBackOff = 100ms;
constexpr auto kLongestBackOff = 15000ms;
constexpr auto kFlushDelay = 5s;
constexpr auto kLongestFlushDelay = 60s;
constexpr auto kCancelTime = 1500ms;
constexpr size_t kRecordsInACall = 1000;
constexpr size_t kMostWarnings = 20;

size_t bytes_of(const LogRecord& record) {
  size_t bytes = sizeof(LogRecord);
  for (const auto& [name, value] : record.entries) {
    bytes += sizeof(LogEntry) + name.size();
    if (const auto* text = std::get_if<std::string>(&value)) bytes += text->size();
    if (const auto* image = std::get_if<LogImage>(&value)) bytes += image->pixels.size();
    if (const auto* matrix = std::get_if<LogMatrix>(&value)) bytes += 8 * matrix->values.size();
    if (const auto* bins = std::get_if<LogHistogram>(&value)) bytes += 8 * bins->counts.size();
  }
  return bytes;
}

// Parameters and artifacts are few, and no later record makes up for them.
bool may_drop(const SinkWorker::Task& task) {
  const auto* record = std::get_if<LogRecord>(&task);
  return record != nullptr && record->parameters.empty() && record->artifacts.empty();
}

// On this thread, a write to a closed pipe or socket then fails, and does not end the process.
void ignore_broken_pipes() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

}  // namespace

class SinkWorker::Queue {
 public:
  Queue(std::shared_ptr<LogSink> sink, size_t limit)
      : sink_(std::move(sink)), name_(sink_->name()), limit_(limit) {}

  void push(Task task) {
    const std::scoped_lock lock(mutex_);
    if (const auto* record = std::get_if<LogRecord>(&task)) bytes_ += bytes_of(*record);
    tasks_.push_back(std::move(task));
    while (bytes_ > limit_) {
      const auto oldest = std::find_if(tasks_.begin(), tasks_.end() - 1, may_drop);
      if (oldest == tasks_.end() - 1) break;
      bytes_ -= bytes_of(std::get<LogRecord>(*oldest));
      tasks_.erase(oldest);
      if (dropped_++ == 0) warn(name_, " cannot keep up, so its oldest records are being dropped");
    }
    changed_.notify_all();
  }

  bool wait(Clock::time_point deadline, bool through_failures) {
    std::unique_lock lock(mutex_);
    hurried_ = through_failures;
    changed_.notify_all();
    const auto idle = [this] { return tasks_.empty() && !busy_; };
    changed_.wait_until(lock, deadline, [&] { return idle() || (failing_ && !through_failures); });
    hurried_ = false;
    return idle();
  }

  /// Returns whether the thread has ended.
  bool stop() {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
    const size_t lost =
        dropped_ + batch_size_ + std::ranges::count_if(tasks_, [](const Task& task) {
          return std::holds_alternative<LogRecord>(task);
        });
    if (lost > 0) warn(name_, " did not get ", lost, " of the run's records");
    if (busy_) sink_->cancel();
    return changed_.wait_for(lock, kCancelTime, [this] { return ended_; });
  }

  void run() {
    c10::setThreadName("firesteel-log");
    ignore_broken_pipes();
    std::unique_lock lock(mutex_);
    while (true) {
      const auto has_work = [this] { return stopping_ || !tasks_.empty(); };
      if (flush_at_) {
        changed_.wait_until(lock, *flush_at_, has_work);
        if (Clock::now() >= *flush_at_) tasks_.emplace_front(Flush{});
      } else {
        changed_.wait(lock, has_work);
      }
      if (stopping_) break;
      busy_ = true;
      serve(lock);
      busy_ = false;
      changed_.notify_all();
    }
    ended_ = true;
    changed_.notify_all();
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  void serve(Lock& lock) {
    if (std::holds_alternative<LogRecord>(tasks_.front())) return write_records(lock);
    const Task task = std::move(tasks_.front());
    tasks_.pop_front();
    if (const auto* start = std::get_if<RunStart>(&task)) {
      std::erase_if(last_steps_, [&](const auto& last) { return last.second > start->step; });
      if (start->step == 0) last_steps_.clear();
      open_ = attempt(lock, [&] {
        for (const auto& [name, step] : sink_->open(*start)) last_steps_[name] = step;
      });
    } else if (const auto* status = std::get_if<RunStatus>(&task)) {
      if (open_) attempt(lock, [&] { sink_->finish(*status); });
    } else if (flush_at_) {
      flush_at_.reset();
      if (open_) attempt(lock, [&] { flush_sink(); });
    }
  }

  // A sink that is slow to flush is flushed less often, so that it takes a hundredth of the time.
  void flush_sink() {
    const auto began = Clock::now();
    sink_->flush();
    flush_delay_ =
        std::clamp<Clock::duration>(100 * (Clock::now() - began), kFlushDelay, kLongestFlushDelay);
  }

  void write_records(Lock& lock) {
    std::vector<LogRecord> batch;
    while (!tasks_.empty() && batch.size() < kRecordsInACall) {
      auto* record = std::get_if<LogRecord>(&tasks_.front());
      if (record == nullptr) break;
      bytes_ -= bytes_of(*record);
      batch.push_back(std::move(*record));
      tasks_.pop_front();
    }
    if (!open_) return;
    batch_size_ = batch.size();
    lock.unlock();
    remove_repeats(batch);
    lock.lock();
    if (!batch.empty()) attempt(lock, [&] { sink_->write(batch); });
    batch_size_ = 0;
    if (!flush_at_) flush_at_ = Clock::now() + flush_delay_;
  }

  void remove_repeats(std::vector<LogRecord>& batch) {
    for (LogRecord& record : batch) {
      std::erase_if(record.entries, [&](const LogEntry& entry) {
        int64_t& last = last_steps_.try_emplace(entry.name, -1).first->second;
        return std::exchange(last, std::max(last, record.step)) >= record.step;
      });
    }
    std::erase_if(batch, [](const LogRecord& record) {
      return record.entries.empty() && record.parameters.empty() && record.artifacts.empty();
    });
  }

  /// Repeats `call`, with the lock released, until it works or is rejected.
  template <class Call>
  bool attempt(Lock& lock, const Call& call) {
    for (auto back_off = kFirstBackOff; !stopping_;
         back_off = std::min(2 * back_off, kLongestBackOff)) {
      std::optional<std::string> problem;
      bool rejected = false;
      lock.unlock();
      try {
        call();
      } catch (const LogRejected& error) {
        problem = error.what();
        rejected = true;
      } catch (...) {
        problem = message_of(std::current_exception());
      }
      lock.lock();
      if (stopping_) break;
      const bool was_failing = std::exchange(failing_, problem && !rejected);
      if (!problem) {
        if (was_failing) warn(name_, " works again");
        return true;
      }
      if (rejected) {
        if (warned_.size() < kMostWarnings && warned_.insert(*problem).second) {
          warn(name_, " refused what was logged, and training goes on: ", *problem);
        }
        return false;
      }
      if (!was_failing) warn(name_, " failed and will try again; training goes on: ", *problem);
      changed_.notify_all();
      // While someone waits for the queue, tries come sooner.
      changed_.wait_for(lock, back_off, [this] { return stopping_ || hurried_; });
      if (hurried_) changed_.wait_for(lock, 5 * kFirstBackOff, [this] { return stopping_; });
    }
    return false;
  }

  const std::shared_ptr<LogSink> sink_;
  const std::string name_;
  const size_t limit_;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Task> tasks_;
  size_t bytes_ = 0;
  size_t dropped_ = 0;
  size_t batch_size_ = 0;  // Records taken from the queue and not yet written.
  bool busy_ = false;
  bool failing_ = false;
  bool hurried_ = false;
  bool stopping_ = false;
  bool ended_ = false;

  // Only the worker's thread uses these.
  bool open_ = false;
  std::optional<Clock::time_point> flush_at_;
  Clock::duration flush_delay_ = kFlushDelay;
  LogSink::LastSteps last_steps_;
  std::set<std::string> warned_;
};

SinkWorker::SinkWorker(std::shared_ptr<LogSink> sink, size_t queue_bytes)
    : queue_(std::make_shared<Queue>(std::move(sink), queue_bytes)),
      thread_([queue = queue_] { queue->run(); }) {}

SinkWorker::~SinkWorker() { queue_->stop() ? thread_.join() : thread_.detach(); }

void SinkWorker::push(Task task) { queue_->push(std::move(task)); }

bool SinkWorker::wait(Clock::time_point deadline, bool through_failures) {
  return queue_->wait(deadline, through_failures);
}

}  // namespace firesteel::detail
