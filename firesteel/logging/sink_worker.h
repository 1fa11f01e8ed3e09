#pragma once

#include <chrono>
#include <memory>
#include <thread>

#include "firesteel/logging/sinks/task_queue.h"

namespace firesteel::detail {

class SinkThread;

/// Feeds one sink from a bounded queue on a thread of its own, and retries with back-off. The
/// sink's `file_sink` gets a second queue and thread.
class SinkWorker {
 public:
  using Clock = std::chrono::steady_clock;
  using Flush = TaskQueue::Flush;
  using Task = TaskQueue::Task;

  SinkWorker(std::shared_ptr<LogSink> sink, size_t queue_bytes);
  SinkWorker(const SinkWorker&) = delete;
  SinkWorker& operator=(const SinkWorker&) = delete;
  /// Drops what is still queued, with a warning.
  ~SinkWorker();

  /// Never waits for the sink. Images past `queue_bytes` wait in a temporary file, up to 64 times
  /// as many. If the other values pass `queue_bytes`, the oldest are dropped.
  void push(Task task);
  /// The threads start with the first task, so that a program can become a daemon until then.
  bool has_started() const { return lanes_[0].thread.joinable(); }
  /// The newest of the records that the sink does not have yet, as JSON Lines.
  std::string backlog() const;
  /// Whether the sink has all that it was given, by the deadline. Unless `through_failures`, a
  /// failure ends the wait. Warns with the count of what is newly lost.
  bool wait(Clock::time_point deadline, bool through_failures);
  /// Waits until the queue is empty, or no call has ended for that long. Returns the sink's error
  /// if it is failing then.
  std::string drain(Clock::duration patience);
  /// The last wait. It goes on while a call has ended within `patience`, or one is uploading files
  /// and has not used up the time for their size. Warns with the count of what the sink lacks.
  void linger(Clock::duration patience);

 private:
  struct Lane {
    std::shared_ptr<SinkThread> work;  // Shared with the thread, which a stuck sink may keep.
    std::thread thread;
  };

  void hurry(bool on);

  std::vector<Lane> lanes_;  // The sink's, and then that of its files, if it has one.
};

}  // namespace firesteel::detail
