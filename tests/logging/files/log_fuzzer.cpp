// What a resume and `firesteel report` read: lines of CSV and of JSON, and TensorBoard's events.

#include <cstdlib>

#include "firesteel/core/text.h"
#include "firesteel/formats/logs/csv_format.h"
#include "firesteel/formats/logs/json_format.h"
#include "firesteel/io/protobuf.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace firesteel::detail;
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  proto_integer(proto_bytes(input, 1), 2);
  try {
    if (const auto line = parse_json_line(input)) json_line(line->record);
  } catch (const firesteel::LogRejected&) {
    return 0;
  }
  parse_csv_row(input);
  if (input.empty()) return 0;

  // Any name comes back from both formats.
  const firesteel::LogRecord record{.entries = {{printable(input), 1.0}}};
  const std::string row = csv_rows(record);
  for (const auto& read : {parse_csv_row({row.data(), row.size() - 1}).value(),
                           parse_json_line(json_line(record)).value().record}) {
    if (read.entries.at(0).name != record.entries[0].name) std::abort();
  }
  return 0;
}
