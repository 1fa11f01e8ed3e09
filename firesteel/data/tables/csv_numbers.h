#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace firesteel::detail {

/// Whether the cell is empty, or says NA, NaN, null or the like.
bool is_missing_cell(std::string_view cell);

/// The number that the cell is if `decimal` is its decimal mark. Thousands may be set apart by the
/// other mark, a space or an apostrophe. TRUE and FALSE are 1 and 0.
std::optional<double> number_in_cell(std::string_view cell, char decimal);

/// Whether it is a number with either decimal mark.
bool is_number_cell(std::string_view cell);

/// The cell in lower case, as far as it is ASCII.
std::string lower_case(std::string_view cell);

}  // namespace firesteel::detail
