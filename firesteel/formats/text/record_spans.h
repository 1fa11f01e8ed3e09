#pragma once

// Where the records of a text are. The text is UTF-8, and its lines end in LF.

#include <string_view>
#include <vector>

#include "firesteel/formats/text/records.h"

namespace firesteel::detail {

struct RecordSpan {
  size_t offset;
  size_t size;
  int64_t line;
};

std::vector<RecordSpan> plain_text_spans(std::string_view text, TextUnit unit);

/// The objects of JSON Lines or of one array, however they are spread over lines. It refuses, with
/// its line, any that is not a valid object.
std::vector<RecordSpan> json_spans(std::string_view text);

/// Whether the first line that is not blank is a JSON object.
bool starts_as_json_lines(std::string_view text);

}  // namespace firesteel::detail
