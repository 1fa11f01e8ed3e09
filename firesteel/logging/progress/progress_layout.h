#pragma once

// How a progress bar's line and its table look.

#include <optional>
#include <string>
#include <vector>

#include "firesteel/io/terminal.h"

namespace firesteel::detail {

struct Cell {
  std::string name;
  std::string text;
};

/// The parts of a bar's line, all printable. Those that are empty are left out.
struct BarLine {
  std::string title;
  std::optional<double> fraction;  ///< Unknown for unsized data.
  std::string count;
  std::string rate;
  std::string time;
  std::vector<Cell> metrics;
  bool compiling = false;
};

/// For a live terminal, a line that fits its width by dropping the least useful parts.
std::string lay_out(const BarLine& line, const Terminal& terminal);

/// Prints rows, with a header whenever the columns change.
class EpochTable {
 public:
  void print(const std::vector<Cell>& row, Terminal& terminal);

 private:
  std::vector<std::string> names_;
};

}  // namespace firesteel::detail
