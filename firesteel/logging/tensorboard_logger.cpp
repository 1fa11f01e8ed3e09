#include "firesteel/logging/tensorboard_logger.h"

#include <algorithm>
#include <cstdlib>

#include "firesteel/formats/logs/event_file.h"
#include "firesteel/io/growing_file.h"
#include "firesteel/logging/records/values.h"
#include "firesteel/logging/sinks/log_owner.h"

namespace firesteel {
namespace {

// TensorBoard reads every file with "tfevents" in its name, in the order of the names.
constexpr std::string_view kEventFilePrefix = "events.out.tfevents.";
constexpr std::string_view kEventFileSuffix = ".firesteel";

}  // namespace

TensorboardLogger::TensorboardLogger(const std::filesystem::path& folder)
    : folder_(detail::fixed_path("TensorboardLogger", folder)),
      owner_(std::make_shared<detail::LogOwner>(folder_ / "events")) {}

std::string TensorboardLogger::name() const {
  return detail::concat("TensorboardLogger ", folder_);
}

LogSink::LastSteps TensorboardLogger::open(const RunStart& run) {
  if (!file_.empty() && owner_->goes_on(run)) return {};
  std::filesystem::create_directories(folder_);
  const double now = detail::seconds_since_1970();
  auto stamp = static_cast<long long>(now);
  const auto event_files = [&] {
    std::vector<detail::LogOwner::File> found;
    for (const auto& file : std::filesystem::directory_iterator(folder_)) {
      const std::string name = file.path().filename().string();
      if (!name.starts_with(kEventFilePrefix) || !name.ends_with(kEventFileSuffix)) continue;
      const std::string rest = name.substr(kEventFilePrefix.size());
      stamp = std::max(stamp, std::min(std::strtoll(rest.c_str(), nullptr, 10), 1LL << 62) + 1);
      found.push_back({file, "events." + rest});
    }
    return found;
  };
  const bool resumes = owner_->take(run, event_files());
  LastSteps kept;
  for (const auto& file : event_files()) detail::cut_event_file(file.path, run.step, kept);
  file_ = folder_ /
          std::string(kEventFilePrefix).append(std::to_string(stamp)).append(kEventFileSuffix);
  parameters_.clear();
  has_parameters_ = kept.contains(detail::kHparamsTag);
  step_ = run.step;
  const int64_t first_new_step = resumes ? run.step + 1 : 0;
  detail::append_to_file(file_, detail::restart_event(now, first_new_step),
                         detail::version_event(now));
  return kept;
}

void TensorboardLogger::write(std::span<const LogRecord> records) {
  owner_->will_write(records.empty() ? 0 : records.back().step);
  std::string events;
  bool has_parameters = has_parameters_;
  for (const LogRecord& record : records) {
    for (const auto& [name, value] : record.parameters) parameters_[name] = value;
    // TensorBoard shows only a run's first hyperparameters, so they wait for the first step.
    if (!parameters_.empty() && !record.entries.empty() && record.step > 0 &&
        !std::exchange(has_parameters, true)) {
      events += detail::hparams_event(record.time, record.step, parameters_);
    }
    for (const LogEntry& entry : record.entries) events += detail::entry_event(record, entry);
    step_ = record.step;
  }
  detail::append_to_file(file_, events, detail::version_event(detail::seconds_since_1970()));
  has_parameters_ = has_parameters;
}

void TensorboardLogger::finish(RunStatus status) {
  owner_->finish();
  if (parameters_.empty()) return;
  const double now = detail::seconds_since_1970();
  std::string events = has_parameters_ ? "" : detail::hparams_event(now, step_, parameters_);
  // A failure is not written, since it would still show after a resume had succeeded.
  if (status == RunStatus::finished) events += detail::success_event(now, step_);
  detail::append_to_file(file_, events, detail::version_event(now));
  has_parameters_ = true;
}

}  // namespace firesteel
