#pragma once

#include <string>
#include <string_view>

#include "firesteel/core/value.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {

/// Refuses broken JSON, a key that is given twice, and what is past the limits of input_file.h.
Value parse_json(std::string_view text, size_t most_values = kMaxValues);

/// Compact JSON, which `parse_json` reads back exactly. `value` holds no tensor, no number that is
/// not finite and no string that is not UTF-8.
std::string write_json(const Value& value);

bool is_utf8(const std::string& text);

}  // namespace firesteel::detail
