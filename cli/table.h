#pragma once

#include <string>
#include <vector>

namespace firesteel::cli {

using Table = std::vector<std::vector<std::string>>;

/// Prints the rows with their columns lined up, and with no control character.
void print_table(Table rows);

}  // namespace firesteel::cli
