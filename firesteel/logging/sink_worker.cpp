#include "firesteel/logging/sink_worker.h"

#include <algorithm>

#include "firesteel/logging/sinks/sink_thread.h"

namespace firesteel::detail {
namespace {

// Moves what a `file_sink` gets to a record of its own.
LogRecord take_files(LogRecord& record) {
  LogRecord files{.step = record.step,
                  .epoch = record.epoch,
                  .time = record.time,
                  .artifacts = std::exchange(record.artifacts, {}),
                  .held_files = std::exchange(record.held_files, {})};
  for (LogEntry& entry : std::exchange(record.entries, {})) {
    const bool stays = std::holds_alternative<double>(entry.value) ||
                       std::holds_alternative<LogHistogram>(entry.value);
    (stays ? record : files).entries.push_back(std::move(entry));
  }
  return files;
}

}  // namespace

SinkWorker::SinkWorker(std::shared_ptr<LogSink> sink, size_t queue_bytes) {
  std::shared_ptr<LogSink> files = sink->file_sink();
  lanes_.push_back({std::make_shared<SinkThread>(std::move(sink), queue_bytes)});
  if (files) lanes_.push_back({std::make_shared<SinkThread>(std::move(files), queue_bytes)});
}

SinkWorker::~SinkWorker() {
  if (!has_started()) return;
  for (const Lane& lane : lanes_) lane.work->report_loss(/*for_good=*/true);
  for (Lane& lane : lanes_) lane.work->stop() ? lane.thread.join() : lane.thread.detach();
}

void SinkWorker::push(Task task) {
  for (Lane& lane : lanes_) {
    if (!lane.thread.joinable()) lane.thread = std::thread([work = lane.work] { work->run(); });
  }
  if (lanes_.size() > 1) {
    if (auto* record = std::get_if<LogRecord>(&task)) {
      if (LogRecord files = take_files(*record); values_in(files) > 0) {
        lanes_[1].work->push(std::move(files));
      }
    } else {
      lanes_[1].work->push(task);
    }
  }
  lanes_[0].work->push(std::move(task));
}

std::string SinkWorker::backlog() const {
  std::string text;
  for (const Lane& lane : lanes_) text += lane.work->backlog();
  return text;
}

void SinkWorker::hurry(bool on) {
  for (const Lane& lane : lanes_) lane.work->hurry(on);
}

bool SinkWorker::wait(Clock::time_point deadline, bool through_failures) {
  hurry(through_failures);
  bool has_all = true;
  for (const Lane& lane : lanes_) {
    has_all &= lane.work->wait(deadline, through_failures);
    if (through_failures) lane.work->report_loss(/*for_good=*/false);
  }
  hurry(false);
  return has_all;
}

std::string SinkWorker::drain(Clock::duration patience) {
  hurry(true);
  std::string problem = lanes_[0].work->drain(patience);
  hurry(false);
  return problem;
}

void SinkWorker::linger(Clock::duration patience) {
  hurry(true);
  for (const Lane& lane : lanes_) {
    lane.work->linger(patience);
    lane.work->report_loss(/*for_good=*/true);
  }
}

}  // namespace firesteel::detail
