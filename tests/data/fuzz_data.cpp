// Gives each input to every reader of data. Anything but a result or a FileError is a failure.

#include "firesteel/data/readers/npy.h"
#include "tests/support/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fs = firesteel;
  using fs::testing::may_refuse;
  const std::filesystem::path path = fs::testing::file_holding(data, size);
  may_refuse([&] { fs::read_npy(path); });
  return 0;
}
