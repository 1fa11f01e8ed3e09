#include "firesteel/logging/progress/progress_layout.h"

#include <algorithm>

#include "firesteel/core/error.h"
#include "firesteel/core/text.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kGap = "  ";
constexpr size_t kLeastBar = 8;
constexpr size_t kLongestBar = 30;
constexpr size_t kLeastColumn = 8;

struct LinePart {
  std::string text;
  int need;  // In a narrow window the lowest goes first.
  std::string_view style = {};
};

size_t columns_of_parts(const std::vector<LinePart>& parts) {
  size_t columns = 0;
  for (const LinePart& part : parts) columns += columns_of(part.text) + kGap.size();
  return columns - kGap.size();
}

std::string draw_bar(double fraction, size_t length, const Terminal& terminal) {
  const auto done = static_cast<size_t>(std::clamp(fraction, 0.0, 1.0) * double(length));
  std::string full;
  std::string empty;
  for (size_t i = 0; i < done; ++i) full += terminal.has_unicode() ? "█" : "#";
  for (size_t i = done; i < length; ++i) empty += terminal.has_unicode() ? "░" : "-";
  return terminal.styled("36", full) + terminal.styled("2", empty);
}

std::string right_aligned(const std::string& text, size_t columns) {
  return std::string(columns - std::min(columns, columns_of(text)), ' ') + text;
}

}  // namespace

std::string lay_out(const BarLine& line, const Terminal& terminal) {
  std::vector<LinePart> parts{
      {line.title, 4, "1"}, {line.count, 5}, {line.rate, 1}, {line.time, 2}};
  int need = 3;
  for (const auto& [name, text] : line.metrics) {
    parts.push_back({concat(name, ' ', text), std::exchange(need, 0)});
  }
  if (line.compiling) parts.push_back({"XLA is compiling", 6, "33"});
  std::erase_if(parts, [](const LinePart& part) { return part.text.empty(); });

  size_t bar = 0;
  if (terminal.is_live()) {
    const size_t width = terminal.width();
    while (parts.size() > 1 && columns_of_parts(parts) > width) {
      const auto least =
          std::ranges::min_element(parts.rbegin(), parts.rend(), {}, &LinePart::need);
      parts.erase(std::prev(least.base()));
    }
    parts[0].text = std::string(fit_columns(parts[0].text, width));
    const size_t spare = width - std::min(width, columns_of_parts(parts) + kGap.size());
    // In steps, so that the bar keeps its length while the numbers beside it change theirs.
    if (line.fraction && spare >= kLeastBar) bar = std::min(spare - spare % 4, kLongestBar);
  }
  std::string text;
  for (const LinePart& part : parts) {
    if (!text.empty()) text += kGap;
    text += part.style.empty() ? part.text : terminal.styled(part.style, part.text);
    if (bar > 0) text.append(kGap) += draw_bar(*line.fraction, std::exchange(bar, 0), terminal);
  }
  return text;
}

void EpochTable::print(const std::vector<Cell>& row, Terminal& terminal) {
  std::vector<std::string> names;
  std::string header;
  std::string cells;
  for (const auto& [name, text] : row) {
    const std::string_view gap = names.empty() ? "" : kGap;
    const size_t columns = std::max(columns_of(name), names.empty() ? 0 : kLeastColumn);
    header.append(gap) += right_aligned(name, columns);
    cells.append(gap) += right_aligned(text, columns);
    names.push_back(name);
  }
  if (terminal.is_live() && columns_of(cells) > terminal.width()) {
    // A wrapped table cannot be read, so each value keeps its name.
    std::string line;
    for (const auto& [name, text] : row) {
      const std::string pair = concat(name, ' ', text);
      if (!line.empty() && columns_of(line) + kGap.size() + columns_of(pair) > terminal.width()) {
        terminal.print(std::exchange(line, ""));
      }
      if (&name != &row.front().name) line += kGap;
      line += pair;
    }
    terminal.print(line);
    names_.clear();
    return;
  }
  if (names != names_) terminal.print(terminal.styled("1", header));
  names_ = std::move(names);
  terminal.print(cells);
}

}  // namespace firesteel::detail
