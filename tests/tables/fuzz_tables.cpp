// Reads each input as a table. Anything but a result or a FileError is a failure.

#include "firesteel/formats/tables/csv.h"
#include "tests/support/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fs = firesteel;
  const std::filesystem::path path = fs::testing::file_holding(data, size);
  const bool odd = size % 2 == 1;
  const std::vector<fs::CsvOptions> ways{
      {},
      {.categorical = {"a"}, .missing = -1, .dtype = at::kLong},
      {.columns = {"1", "0"}, .categories = {{"0", {"x", "1"}}}, .missing = 0, .header = odd},
      {.missing = 0, .dtype = at::kDouble, .decimal = ',', .keep_empty_rows = odd},
      {.missing_marks = {"9"}, .delimiter = ' ', .header = true, .skip_lines = 1},
      {.skip_last_lines = 1, .encoding = odd ? "windows-1252" : "UTF-16"}};
  for (const fs::CsvOptions& options : ways) {
    fs::testing::may_refuse([&] { fs::read_csv(path, options); });
  }
  return 0;
}
