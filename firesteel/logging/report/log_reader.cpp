#include "firesteel/logging/report/log_reader.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <system_error>

#include "firesteel/core/text.h"
#include "firesteel/formats/logs/csv_format.h"
#include "firesteel/formats/logs/json_format.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {
namespace {

constexpr size_t kLongestLogLine = size_t{16} << 20;
constexpr size_t kLongestFirstLine = size_t{1} << 20;
constexpr int64_t kMostBracketsInALine = 1'000'000;  // Each costs the parser about 70 bytes.
constexpr int64_t kMostLinesBeforeARecord = 100;
constexpr size_t kMostNamesInARun = 100'000;
constexpr size_t kMostBytesInARun = size_t{64} << 20;

/// The lines of a log, of which at most `longest` bytes are held.
class LogLines {
 public:
  LogLines(std::istream& log, size_t longest) : log_(log), longest_(longest) {}

  /// False at the end. A last line with no end is not given: its writer was killed or is at work.
  bool next() {
    text_.clear();
    ++number_;
    for (bool is_whole = false; !is_whole;) {
      log_.getline(piece_.data(), std::ssize(piece_));
      if (log_.bad()) refuse("cannot read line ", number_, ": ", last_system_error());
      is_whole = log_.good();
      text_.append(piece_.data(), log_.gcount() - (is_whole ? 1 : 0));
      if (text_.size() > longest_) refuse("line ", number_, " has over ", longest_, " bytes");
      if (log_.eof()) return false;
      log_.clear();
    }
    // An editor may have added these.
    if (number_ == 1 && text_.starts_with("\xEF\xBB\xBF")) text_.erase(0, 3);
    if (text_.ends_with('\r')) text_.pop_back();
    return true;
  }

  const std::string& text() const { return text_; }
  int64_t number() const { return number_; }

  static std::string last_system_error() { return std::generic_category().message(errno); }

 private:
  std::istream& log_;
  size_t longest_;
  std::array<char, 4096> piece_{};
  std::string text_;
  int64_t number_ = 0;
};

/// From `line` on, the log has the steps after `step` again.
struct Rewind {
  int64_t line = 0;
  int64_t step = 0;
};

/// One reading of a log, from its start.
class LogPass {
 public:
  /// `known` are the rewinds that an earlier pass found.
  LogPass(std::istream& log, LogLimits limits, std::vector<Rewind> known)
      : lines_(log, limits == LogLimits::none ? SIZE_MAX : kLongestLogLine),
        limits_(limits),
        known_(std::move(known)) {
    while (lines_.next() && (good_ > 0 || damaged_ < kMostLinesBeforeARecord)) take_line();
    if (good_ == 0) {
      if (lines_.number() == 1 && lines_.text().empty()) refuse("it is empty");
      refuse("expected the JSON Lines of a logger, or CSV in UTF-8 that starts with ", kCsvHeader,
             "; it is neither");
    }
    std::vector<std::string>& problems = result.problems;
    if (damaged_ > 0) {
      problems.push_back(concat("left out ", damaged_,
                                " damaged lines, of which the first is line ", first_damaged_));
    }
    if (replaced_ > 0)
      problems.push_back(concat("left out ", replaced_, " lines whose steps a resume replaced"));
    if (!lines_.text().empty()) {
      problems.push_back(
          concat("left out line ", lines_.number(), ", which has no end and may be cut short"));
    }
  }

  ReadLog result;
  std::vector<Rewind> rewinds;  ///< Their lines and their steps both go up.

 private:
  void take_line() {
    const std::string& text = lines_.text();
    if (text.empty()) return;
    if (text == kCsvHeader && (good_ == 0 || is_csv_)) {
      is_csv_ = true;
      ++good_;
      return;
    }
    const std::optional<JsonLine> line = parse(text);
    if (!line) {
      if (damaged_++ == 0) first_damaged_ = lines_.number();
      return;
    }
    ++good_;
    note_rewind(*line);
    while (next_known_ < known_.size() && known_[next_known_].line <= lines_.number())
      ++next_known_;
    if (next_known_ < known_.size() && line->record.step > known_[next_known_].step) {
      ++replaced_;
      return;
    }
    result.run.add(line->record);
    if (!line->status.empty()) result.run.status = fit_bytes(line->status, 100);
    if (limits_ == LogLimits::enforced) require_size(result.run.size());
  }

  std::optional<JsonLine> parse(const std::string& text) const {
    if (is_csv_) {
      std::optional<LogRecord> row = parse_csv_row(text);
      if (!row) return std::nullopt;
      row->entries[0].name = printable(row->entries[0].name);
      return JsonLine{.record = std::move(*row)};
    }
    const auto is_bracket = [](char c) { return c == '[' || c == '{'; };
    if (limits_ == LogLimits::enforced && std::ssize(text) > kMostBracketsInALine &&
        std::ranges::count_if(text, is_bracket) > kMostBracketsInALine) {
      refuse("line ", lines_.number(), " has over ", kMostBracketsInALine, " lists and objects");
    }
    return parse_json_line(text);
  }

  // A logger cuts its file when it resumes, but it cannot cut what went through a pipe, or logs
  // that were joined. In rows that were only sorted, the time goes back with the step.
  void note_rewind(const JsonLine& line) {
    const LogRecord& record = line.record;
    const bool starts = line.status == kRunning;
    const auto is_known = [&](const LogEntry& entry) {
      return result.run.curves().contains(entry.name);
    };
    if (record.step < step_ &&
        (starts || (record.time > time_ && std::ranges::any_of(record.entries, is_known)))) {
      const int64_t kept = starts ? record.step : record.step - 1;
      while (!rewinds.empty() && rewinds.back().step >= kept) rewinds.pop_back();
      rewinds.push_back({lines_.number(), kept});
    }
    step_ = record.step;
    time_ = std::max(time_, record.time);
  }

  void require_size(const RunSummary::Size& size) const {
    if (size.names > kMostNamesInARun)
      refuse("by line ", lines_.number(), " it has over ", kMostNamesInARun, " names");
    if (size.name_bytes + size.extra_bytes > kMostBytesInARun) {
      refuse("by line ", lines_.number(), " it has over ", kMostBytesInARun >> 20,
             " MiB of names, parameters, strings and matrices");
    }
  }

  LogLines lines_;
  LogLimits limits_;
  std::vector<Rewind> known_;
  size_t next_known_ = 0;
  bool is_csv_ = false;
  int64_t step_ = 0;
  double time_ = 0;
  int64_t good_ = 0;
  int64_t replaced_ = 0;
  int64_t damaged_ = 0;
  int64_t first_damaged_ = 0;
};

std::ifstream open_log(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) refuse("cannot open it: ", LogLines::last_system_error());
  return file;
}

}  // namespace

ReadLog read_log(std::istream& log, LogLimits limits) {
  LogPass first(log, limits, {});
  if (first.rewinds.empty()) return std::move(first.result);
  first.result = {};
  log.clear();
  log.seekg(0);
  return LogPass(log, limits, std::move(first.rewinds)).result;
}

ReadLog read_log(const std::filesystem::path& path, LogLimits limits) {
  std::ifstream file = open_log(path);
  return read_log(file, limits);
}

bool starts_as_log(const std::filesystem::path& path) {
  std::ifstream file = open_log(path);
  LogLines lines(file, kLongestFirstLine);
  try {
    if (!lines.next()) return false;
    if (lines.text() == kCsvHeader) return true;
    const std::optional<JsonLine> line = parse_json_line(lines.text());
    return line && (!line->status.empty() || !line->record.entries.empty() ||
                    !line->record.parameters.empty());
  } catch (const LogRejected&) {
    // Data has versions too.
    return lines.text().find("\"step\"") != std::string::npos;
  } catch (const Error&) {
    return false;  // The line is too long.
  }
}

}  // namespace firesteel::detail
