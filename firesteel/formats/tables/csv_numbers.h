#pragma once

// What the text of one cell means.

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace firesteel::detail {

/// Whether a cell among numbers is empty or one of `marks`, by default NA, None, ? and the like.
bool is_missing_number(std::string_view cell, std::span<const std::string> marks);

/// The same among labels, where by default None, ?, - and Na are labels like any other.
bool is_missing_label(std::string_view cell, std::span<const std::string> marks);

/// The number that the cell is if `decimal` is its decimal mark, or NaN if that is beyond the range
/// of a double. Thousands may be set apart by the other mark, a space or an apostrophe. TRUE and
/// FALSE are 1 and 0.
std::optional<double> number_in_cell(std::string_view cell, char decimal);

/// Whether it is a number with either decimal mark.
bool is_number_cell(std::string_view cell);

/// Whether text is more likely a number gone wrong than a word: 12 kg, (5), $3, about 1.5, #DIV/0!.
bool is_spoilt_number(std::string_view text);

/// Converts a cell whose `number_in_cell` is `value` to float, double or int64_t. Returns nothing
/// if T cannot hold it. Fractions are rounded to a float or a double, and whole numbers are not.
template <class T>
std::optional<T> number_as(double value, std::string_view cell, char decimal);

}  // namespace firesteel::detail
