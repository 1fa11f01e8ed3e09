#include "firesteel/logging/report/run_summary.h"

#include <algorithm>

#include "firesteel/logging/sinks/csv_format.h"
#include "firesteel/logging/sinks/json_format.h"
#include "firesteel/logging/sinks/log_file.h"
#include "firesteel/logging/text.h"
#include "report_assets.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kWriteReport = "write_report";
constexpr size_t kLongestShownText = 10'000;

std::filesystem::path find_log(const std::filesystem::path& path) {
  if (std::filesystem::is_regular_file(path)) return path;
  if (!std::filesystem::is_directory(path)) {
    fail(kWriteReport, "expected a run's folder or log, but there is no ", path);
  }
  for (const char* name : {"report.jsonl", "metrics.jsonl", "metrics.csv"}) {
    if (std::filesystem::is_regular_file(path / name)) return path / name;
  }
  fail(kWriteReport, "expected report.jsonl, metrics.jsonl or metrics.csv in ", path,
       ", but it has none of them");
}

template <class Map, class ToJson>
std::string json_by_name(const Map& items, const ToJson& to_json) {
  // Pairs and not an object, in which a name such as __proto__ would mean something.
  std::string pairs;
  for (const auto& [name, item] : items) {
    add_item(pairs, '[' + json_string(name) + ',' + to_json(item) + ']');
  }
  return '[' + pairs + ']';
}

}  // namespace

RunSummary RunSummary::read(const std::filesystem::path& path) {
  const std::filesystem::path log = find_log(path);
  RunSummary run;
  bool is_csv = false;
  int64_t lines = 0, good = 0, bad = 0, first_bad = 0;
  const uint64_t size = std::filesystem::file_size(log);
  const uint64_t whole = read_whole_lines(log, [&](std::string_view text) {
    ++lines;
    if (text.empty()) return true;
    if (good == 0 && text == kCsvHeader) {
      is_csv = true;
    } else if (const auto row = is_csv ? parse_csv_row(text) : std::nullopt) {
      run.add(*row);
    } else if (const auto line = is_csv ? std::nullopt : parse_json_line(text)) {
      run.add(line->record);
      if (!line->status.empty()) run.status = line->status;
    } else {
      if (bad++ == 0) first_bad = lines;
      return true;
    }
    ++good;
    return true;
  });
  if (good == 0) {
    fail(kWriteReport, "expected ", log, " to be the JSON Lines of a logger, or CSV in UTF-8 that ",
         "starts with ", kCsvHeader, "; it is neither");
  }
  if (bad > 0)
    warn(log, ": left out ", bad, " damaged lines, of which the first is line ", first_bad);
  if (whole < size)
    warn(log, ": left out line ", lines + 1, ", which has no end and may be cut short");
  return run;
}

void RunSummary::add(const LogRecord& record) {
  step_ = std::max(step_, record.step);
  epoch_ = std::max(epoch_, record.epoch);
  updated_ = std::max(updated_, record.time);
  for (const auto& [key, value] : record.parameters) parameters_[key] = value;
  for (const auto& [key, value] : record.entries) {
    if (const auto* number = std::get_if<double>(&value)) curves_[key].add(record.step, *number);
    if (const auto* matrix = std::get_if<LogMatrix>(&value))
      matrices_[key] = {record.step, *matrix};
    if (const auto* text = std::get_if<std::string>(&value)) {
      texts_[key] = fit_bytes(valid_utf8(*text), kLongestShownText);
    }
  }
}

std::string RunSummary::json() const {
  const auto parameter = [](const Value& value) { return json_string(plain_text(value)); };
  const auto matrix = [](const auto& last) {
    return "{\"step\":" + std::to_string(last.first) + ",\"matrix\":" + json_matrix(last.second) +
           '}';
  };
  return "{\"name\":" + json_string(name) + ",\"status\":" + json_string(status) +
         ",\"step\":" + std::to_string(step_) + ",\"epoch\":" + std::to_string(epoch_) +
         ",\"updated\":" + json_number(updated_) +
         ",\"parameters\":" + json_by_name(parameters_, parameter) +
         ",\"curves\":" + json_by_name(curves_, std::mem_fn(&Curve::json)) +
         ",\"matrices\":" + json_by_name(matrices_, matrix) +
         ",\"texts\":" + json_by_name(texts_, json_string) + '}';
}

std::string report_page(std::span<const RunSummary> runs, bool live) {
  std::string items;
  for (const RunSummary& run : runs) add_item(items, run.json());
  return concat(
      "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
      "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
      "<title>Firesteel report</title>\n<style>\n",
      kReportStyle, "</style></head>\n<body><noscript>This report needs JavaScript.</noscript>\n",
      R"(<script id="data" type="application/json">{"live":)", live ? "true" : "false",
      ",\"runs\":[", items, "]}</script>\n<script>\n", kReportScript, "</script></body></html>\n");
}

}  // namespace firesteel::detail
