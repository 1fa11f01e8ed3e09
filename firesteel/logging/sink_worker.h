#pragma once

#include <chrono>
#include <memory>
#include <thread>

#include "firesteel/logging/log_sink.h"

namespace firesteel::detail {

/// Feeds one sink from a bounded queue on a thread of its own, and retries with back-off.
class SinkWorker {
 public:
  using Clock = std::chrono::steady_clock;
  struct Flush {};
  using Task = std::variant<RunStart, LogRecord, RunStatus, Flush>;

  SinkWorker(std::shared_ptr<LogSink> sink, size_t queue_bytes);
  SinkWorker(const SinkWorker&) = delete;
  SinkWorker& operator=(const SinkWorker&) = delete;
  /// Drops what is still queued, with a warning.
  ~SinkWorker();

  /// Never waits for the sink. Images past `queue_bytes` wait in a temporary file, up to 64 times
  /// as many. If the other values pass `queue_bytes`, the oldest are dropped.
  void push(Task task);
  /// The newest of the records that the sink does not have yet, as JSON Lines.
  std::string backlog() const;
  /// Whether the queue became empty in time. Unless `through_failures`, a failure ends the wait.
  bool wait(Clock::time_point deadline, bool through_failures);
  /// Waits until the queue is empty, or no call has ended for that long. Returns the sink's error
  /// if it is failing then.
  std::string drain(Clock::duration patience);

 private:
  class Queue;

  std::shared_ptr<Queue> queue_;  // Shared with the thread, which a stuck sink may keep for ever.
  std::thread thread_;
};

}  // namespace firesteel::detail
