#include "cli/table.h"

#include <algorithm>
#include <iostream>

#include "firesteel/core/text.h"

namespace firesteel::cli {

void print_table(Table rows) {
  std::vector<size_t> widths;
  for (auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      row[i] = detail::printable(row[i]);
      widths[i] = std::max(widths[i], detail::columns_of(row[i]));
    }
  }
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const size_t gap = widths[i] - detail::columns_of(row[i]) + 2;
      std::cout << row[i] << (i + 1 < row.size() ? std::string(gap, ' ') : "\n");
    }
  }
}

}  // namespace firesteel::cli
