#include "firesteel/logging/sink_worker.h"

#include <c10/util/thread_name.h>

#include <algorithm>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <optional>
#include <ranges>
#include <set>

#include "firesteel/logging/image_spill.h"
#include "firesteel/logging/sinks/json_format.h"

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
constexpr size_t kSpillFactor = 64;
constexpr size_t kLongestBacklog = size_t{16} << 20;

// Without the pixels of its images.
size_t bytes_of(const LogRecord& record) {
  size_t bytes = sizeof(LogRecord);
  for (const auto& [name, value] : record.entries) {
    bytes += sizeof(LogEntry) + name.size();
    if (const auto* text = std::get_if<std::string>(&value)) bytes += text->size();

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
      : sink_(std::move(sink)),
        name_(sink_->name()),
        limit_(limit),
        spill_(kSpillFactor * std::min(limit, SIZE_MAX / kSpillFactor)) {}

  void push(Task task) {
    const std::scoped_lock lock(mutex_);
    Queued& queued = tasks_.emplace_back(Queued{std::move(task)});
    if (auto* record = std::get_if<LogRecord>(&queued.task)) admit(*record, queued.spilled_at);
    while (bytes_ > limit_) {
      const auto oldest =
          std::ranges::find_if(tasks_.begin(), tasks_.end() - 1, may_drop, &Queued::task);
      if (oldest == tasks_.end() - 1) break;
      take_record(*oldest);
      tasks_.erase(oldest);
      note_loss();
    }
    changed_.notify_all();
  }

  std::string backlog() {
    const std::scoped_lock lock(mutex_);
    std::vector<std::string> lines;
    size_t bytes = 0;
    const auto add = [&](const LogRecord& record) {
      if (bytes < kLongestBacklog && !record.entries.empty())
        bytes += lines.emplace_back(json_line(record)).size();
    };
    for (const Queued& queued : tasks_ | std::views::reverse) {
      if (const auto* record = std::get_if<LogRecord>(&queued.task)) add(*record);
    }
    for (const LogRecord& record : batch_ | std::views::reverse) add(record);
    std::string text;
    for (const std::string& line : lines | std::views::reverse) text += line;
    return text;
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

  std::string drain(Clock::duration patience) {
    uint64_t served = 0;
    std::unique_lock lock(mutex_);
    hurried_ = true;
    changed_.notify_all();
    const auto idle = [this] { return tasks_.empty() && !busy_; };
    do {
      served = served_;
    } while (!changed_.wait_for(lock, patience, idle) && served_ != served);
    hurried_ = false;
    return failing_ ? problem_ : "";
  }

  /// Returns whether the thread has ended.
  bool stop() {
    std::unique_lock lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
    const size_t lost =
        dropped_ + batch_.size() + std::ranges::count_if(tasks_, [](const Queued& queued) {
          return std::holds_alternative<LogRecord>(queued.task);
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
        if (Clock::now() >= *flush_at_) tasks_.push_front({Flush{}});
      } else {
        changed_.wait(lock, has_work);
      }
      if (stopping_) break;
      busy_ = true;
      serve(lock);
      busy_ = false;
      ++served_;
      changed_.notify_all();
    }
    ended_ = true;
    changed_.notify_all();
  }

 private:
  using Lock = std::unique_lock<std::mutex>;
  struct Queued {
    Task task;
    std::optional<uint64_t> spilled_at{};
  };

  void note_loss() {
    if (dropped_++ == 0) warn(name_, " cannot keep up, so some of its records are being dropped");
  }

  void admit(LogRecord& record, std::optional<uint64_t>& spilled_at) {
    const size_t pixels = image_bytes(record);
    if (pixels > 0 && image_bytes_ > 0 && image_bytes_ + pixels > limit_) {
      spilled_at = spill_.put(record);
      if (!spilled_at) {
        drop_images(record);
        note_loss();
      }
    } else {
      image_bytes_ += pixels;
    }
    bytes_ += bytes_of(record);
  }

  LogRecord take_record(Queued& queued) {
    LogRecord record = std::move(std::get<LogRecord>(queued.task));
    bytes_ -= bytes_of(record);
    if (queued.spilled_at) {
      spill_.take(record, *queued.spilled_at);
    } else {
      image_bytes_ -= image_bytes(record);
    }
    return record;
  }

  void serve(Lock& lock) {
    if (std::holds_alternative<LogRecord>(tasks_.front().task)) return write_records(lock);
    const Task task = std::move(tasks_.front().task);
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
    for (size_t pixels = 0;
         !tasks_.empty() && batch_.size() < kRecordsInACall && pixels <= limit_ &&
         std::holds_alternative<LogRecord>(tasks_.front().task);
         tasks_.pop_front()) {
      pixels += image_bytes(batch_.emplace_back(take_record(tasks_.front())));
    }
    if (!open_) return batch_.clear();
    remove_repeats(batch_);
    if (!batch_.empty()) attempt(lock, [&] { sink_->write(batch_); });
    batch_.clear();
    if (!flush_at_) flush_at_ = Clock::now() + flush_delay_;
  }

  // A resumed run logs again what the stopped one logged at its checkpoint's step, and its backlog.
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
      problem_ = *problem;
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
  ImageSpill spill_;
  std::deque<Queued> tasks_;
  size_t bytes_ = 0;
  size_t image_bytes_ = 0;  // In memory.
  size_t dropped_ = 0;
  std::vector<LogRecord> batch_;  // Taken from the queue, and not yet written.
  bool busy_ = false;
  uint64_t served_ = 0;
  bool failing_ = false;
  std::string problem_;  // Why it failed last.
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

std::string SinkWorker::backlog() const { return queue_->backlog(); }

std::string SinkWorker::drain(Clock::duration patience) { return queue_->drain(patience); }

bool SinkWorker::wait(Clock::time_point deadline, bool through_failures) {
  return queue_->wait(deadline, through_failures);
}

}  // namespace firesteel::detail
