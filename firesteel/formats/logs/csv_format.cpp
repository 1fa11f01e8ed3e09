#include "firesteel/formats/logs/csv_format.h"

#include <array>
#include <cmath>

#include "firesteel/core/text.h"
#include "firesteel/io/number_text.h"

namespace firesteel::detail {
namespace {

std::string csv_cell(std::string_view name) {
  std::string text = spreadsheet_text(name);
  // Spreadsheets in some countries split at semicolons.
  if (text.find_first_of(",;\"") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char c : text) quoted.append(c == '"' ? 2 : 1, c);
  return quoted + '"';
}

std::string name_in_cell(std::string_view cell) {
  const bool quoted = cell.size() >= 2 && cell.front() == '"';
  if (quoted) cell = cell.substr(1, cell.size() - 2);
  if (cell.starts_with('\'')) cell.remove_prefix(1);
  std::string name;
  for (size_t i = 0; i < cell.size(); i += quoted && cell[i] == '"' ? 2 : 1) name += cell[i];
  return name;
}

}  // namespace

std::string csv_rows(const LogRecord& record) {
  const std::string start = std::to_string(record.step) + ',' + std::to_string(record.epoch) + ',' +
                            exact_number(record.time) + ',';
  std::string rows;
  for (const auto& [name, value] : record.entries) {
    if (const auto* number = std::get_if<double>(&value)) {
      rows += start + csv_cell(name) + ',' + exact_number(*number) + '\n';
    }
  }
  return rows;
}

std::optional<LogRecord> parse_csv_row(std::string_view line) {
  std::array<double, 3> numbers{};
  for (double& number : numbers) {
    const size_t comma = line.find(',');
    const auto parsed = parse_number<double>(line.substr(0, comma));
    if (comma == std::string_view::npos || !parsed || !(std::abs(*parsed) < 1e18)) return {};
    number = *parsed;
    line.remove_prefix(comma + 1);
  }
  const size_t comma = line.rfind(',');
  if (comma == std::string_view::npos) return {};
  const auto value = parse_number<double>(line.substr(comma + 1));
  const std::string_view cell = line.substr(0, comma);
  const bool is_one_cell =
      cell.starts_with('"') ? cell.ends_with('"') : cell.find(',') == std::string_view::npos;
  if (!value || !is_one_cell || cell.empty() || cell.starts_with(' ')) return {};
  return LogRecord{.step = static_cast<int64_t>(numbers[0]),
                   .epoch = static_cast<int64_t>(numbers[1]),
                   .time = numbers[2],
                   .entries = {{name_in_cell(cell), *value}}};
}

}  // namespace firesteel::detail
