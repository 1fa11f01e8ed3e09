#pragma once

// TensorBoard's event files. Each function that returns a string gives whole, framed events.

#include "firesteel/formats/logs/log_record.h"

namespace firesteel::detail {

constexpr std::string_view kHparamsTag = "_hparams_/session_start_info";

/// What every file starts with.
std::string version_event(double time);

/// Makes a TensorBoard that is watching forget what it has read from `step` on.
std::string restart_event(double time, int64_t step);

std::string entry_event(const LogRecord& record, const LogEntry& entry);
std::string hparams_event(double time, int64_t step, const Dict& parameters);
std::string success_event(double time, int64_t step);

/// Removes the end of the file, from its first value after `step` or its first damaged event.
/// `kept` gets, for each name that stays, the last step at which it has a value.
void cut_event_file(const std::filesystem::path& path, int64_t step,
                    std::map<std::string, int64_t, std::less<>>& kept);

}  // namespace firesteel::detail
