#pragma once

#include <string>
#include <string_view>

#include "firesteel/core/value.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {

/// Refuses broken JSON, a key that is given twice, and what is past the limits of core/refusal.h.
Value parse_json(std::string_view text, size_t most_values = kMaxValues);

/// Compact JSON, which `parse_json` reads back exactly. `value` holds no tensor, no number that is
/// not finite and no string that is not UTF-8.
std::string write_json(const Value& value, size_t most_values = kMaxValues);

/// Compact JSON for logs, reports and trackers, which takes any number and any string. A number is
/// written as `exact_number` writes it, in quotes if it is not finite. Invalid UTF-8 becomes
/// U+FFFD. The result has no '<' and no line break of any kind, so it is safe as one line of a file
/// and inside an HTML script element.
std::string write_log_json(const Dict& fields);

/// For a list that is too long to hold at once: the log JSON of `fields` and one more field,
/// `list`, up to that list's '['. Add the items with commas between them, and then "]}".
std::string open_log_json_list(Dict fields, std::string_view list);

}  // namespace firesteel::detail
