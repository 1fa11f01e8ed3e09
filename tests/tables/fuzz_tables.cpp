// Reads each input as a table. Anything but a result or a FileError is a failure.

#include "firesteel/data/tables/csv.h"
#include "tests/support/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fs = firesteel;
  using fs::testing::may_refuse;
  const std::filesystem::path path = fs::testing::file_holding(data, size);
  may_refuse([&] { fs::read_csv(path); });
  may_refuse([&] { fs::read_csv(path, {.categorical = {"a"}, .missing = 0, .dtype = at::kLong}); });
  may_refuse(
      [&] { fs::read_csv(path, {.delimiter = ' ', .header = size % 2 == 0, .skip_lines = 1}); });
  return 0;
}
