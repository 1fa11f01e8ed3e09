#pragma once

#include <deque>
#include <optional>
#include <variant>

#include "firesteel/logging/records/image_spill.h"

namespace firesteel::detail {

/// The record's values, parameters and files: what is counted if it is lost.
size_t values_in(const LogRecord& record);
/// The size of the files of its artifacts.
uint64_t file_bytes_in(const LogRecord& record);

/// What waits for one sink, in bounded memory. It has no lock of its own.
class TaskQueue {
 public:
  struct Flush {};
  using Task = std::variant<RunStart, LogRecord, RunStatus, Flush>;

  explicit TaskQueue(size_t bytes);

  bool empty() const { return tasks_.empty(); }
  bool starts_with_record() const;

  /// Returns the number of values that it dropped to stay within its memory.
  size_t push(Task task);
  void push_flush_first() { tasks_.push_front({Flush{}}); }
  /// The first task, which is not a record.
  Task pop();
  /// The records at the front, as many as suit one call of a sink. Adds to `lost` the images that
  /// could not be read back.
  std::vector<LogRecord> pop_records(size_t& lost);

  /// The records, from the newest, perhaps without their pixels.
  std::vector<const LogRecord*> records() const;

 private:
  struct Queued {
    Task task;
    std::optional<uint64_t> spilled_at{};
  };

  LogRecord take_record(Queued& queued);

  const size_t limit_;
  ImageSpill spill_;
  std::deque<Queued> tasks_;
  size_t bytes_ = 0;
  size_t image_bytes_ = 0;  // In memory.
};

}  // namespace firesteel::detail
