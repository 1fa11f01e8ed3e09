// Gives each input to read_image. Anything but a result or a FileError is a failure.

#include "firesteel/data/images/image.h"
#include "tests/support/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fs = firesteel;
  const std::filesystem::path path = fs::testing::file_holding(data, size);
  fs::testing::may_refuse([&] { fs::read_image(path); });
  return 0;
}
