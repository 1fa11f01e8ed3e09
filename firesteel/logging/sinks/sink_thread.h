#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <set>

#include "firesteel/logging/sinks/task_queue.h"

namespace firesteel::detail {

/// The work of one sink's thread: it serves a queue, and repeats what fails. See SinkWorker.
class SinkThread {
 public:
  using Clock = std::chrono::steady_clock;

  SinkThread(std::shared_ptr<LogSink> sink, size_t queue_bytes);

  /// The thread's own function. All the others are for other threads.
  void run();
  /// Returns whether the thread has ended.
  bool stop();

  void push(TaskQueue::Task task);
  std::string backlog();
  /// While it is on, tries come sooner.
  void hurry(bool on);
  /// Whether the queue became empty in time, and nothing has been lost.
  bool wait(Clock::time_point deadline, bool through_failures);
  std::string drain(Clock::duration patience);
  void linger(Clock::duration patience);
  /// Warns with the count of the lost values, if it has grown. With `for_good`, what is still
  /// queued counts too.
  void report_loss(bool for_good);

 private:
  using Lock = std::unique_lock<std::mutex>;

  bool is_idle() const { return tasks_.empty() && !busy_; }
  void serve(Lock& lock);
  void flush_sink();
  void write_records(Lock& lock);
  void remove_repeats();
  /// Repeats `call`, with the lock released, until it works or is rejected. A rejection loses that
  /// many `values`, unless it has its own count.
  bool attempt(Lock& lock, size_t values, const std::function<void()>& call);
  bool is_news(std::string problem);

  const std::shared_ptr<LogSink> sink_;
  const std::string name_;

  std::mutex mutex_;
  std::condition_variable changed_;
  TaskQueue tasks_;
  std::vector<LogRecord> batch_;  // Taken from the queue, and not yet written.
  size_t lost_ = 0;
  size_t reported_ = 0;
  bool has_dropped_ = false;
  size_t statuses_ = 0;  // The ends of runs that the sink has not had.
  bool busy_ = false;
  Clock::time_point served_at_;
  std::optional<Clock::time_point> called_at_;  // Set during a call of the sink.
  bool failing_ = false;
  std::string problem_;  // Why it failed last.
  bool hurried_ = false;
  bool stopping_ = false;
  bool ended_ = false;

  // Only the sink's thread uses these.
  bool open_ = false;
  std::optional<Clock::time_point> flush_at_;
  Clock::duration flush_delay_;
  LogSink::LastSteps last_steps_;
  std::set<std::string> warned_;
};

}  // namespace firesteel::detail
