#include "firesteel/logging/sinks/task_queue.h"

#include <algorithm>
#include <ranges>

#include "firesteel/logging/sinks/held_file.h"

namespace firesteel::detail {
namespace {

constexpr size_t kRecordsInACall = 1000;
constexpr size_t kSpillFactor = 64;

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
bool may_drop(const TaskQueue::Task& task) {
  const auto* record = std::get_if<LogRecord>(&task);
  return record != nullptr && record->parameters.empty() && record->artifacts.empty();
}

}  // namespace

size_t values_in(const LogRecord& record) {
  return record.entries.size() + record.parameters.size() +
         std::max(record.artifacts.size(), record.held_files.size());
}

uint64_t file_bytes_in(const LogRecord& record) {
  uint64_t bytes = 0;
  for (const auto& file : record.held_files) bytes += file->size();
  return bytes;
}

TaskQueue::TaskQueue(size_t bytes)
    : limit_(bytes), spill_(kSpillFactor * std::min(bytes, SIZE_MAX / kSpillFactor)) {}

bool TaskQueue::starts_with_record() const {
  return !empty() && std::holds_alternative<LogRecord>(tasks_.front().task);
}

size_t TaskQueue::push(Task task) {
  size_t dropped = 0;
  Queued& queued = tasks_.emplace_back(Queued{std::move(task)});
  if (auto* record = std::get_if<LogRecord>(&queued.task)) {
    const size_t pixels = image_bytes(*record);
    if (pixels == 0 || image_bytes_ == 0 || image_bytes_ + pixels <= limit_) {
      image_bytes_ += pixels;
    } else if (queued.spilled_at = spill_.put(*record); !queued.spilled_at) {
      const size_t entries = record->entries.size();
      drop_images(*record);
      dropped = entries - record->entries.size();
    }
    bytes_ += bytes_of(*record);
  }
  while (bytes_ > limit_) {
    const auto oldest =
        std::ranges::find_if(tasks_.begin(), tasks_.end() - 1, may_drop, &Queued::task);
    if (oldest == tasks_.end() - 1) break;
    dropped += values_in(std::get<LogRecord>(oldest->task));
    take_record(*oldest);
    tasks_.erase(oldest);
  }
  return dropped;
}

TaskQueue::Task TaskQueue::pop() {
  Task task = std::move(tasks_.front().task);
  tasks_.pop_front();
  return task;
}

std::vector<LogRecord> TaskQueue::pop_records(size_t& lost) {
  std::vector<LogRecord> records;
  for (size_t pixels = 0;
       starts_with_record() && records.size() < kRecordsInACall && pixels <= limit_;
       tasks_.pop_front()) {
    const size_t entries = std::get<LogRecord>(tasks_.front().task).entries.size();
    pixels += image_bytes(records.emplace_back(take_record(tasks_.front())));
    lost += entries - records.back().entries.size();
  }
  return records;
}

std::vector<const LogRecord*> TaskQueue::records() const {
  std::vector<const LogRecord*> records;
  for (const Queued& queued : tasks_ | std::views::reverse) {
    if (const auto* record = std::get_if<LogRecord>(&queued.task)) records.push_back(record);
  }
  return records;
}

LogRecord TaskQueue::take_record(Queued& queued) {
  LogRecord record = std::move(std::get<LogRecord>(queued.task));
  bytes_ -= bytes_of(record);
  if (queued.spilled_at) {
    spill_.take(record, *queued.spilled_at);
  } else {
    image_bytes_ -= image_bytes(record);
  }
  return record;
}

}  // namespace firesteel::detail
