// Gives each input to read_image. Anything but a result or a FileError is a failure.

#include "firesteel/formats/images/image.h"
#include "tests/support/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  namespace fs = firesteel;
  const std::filesystem::path path = fs::testing::file_holding(data, size);
  // A few bytes of WebP can rightly hold the default limit, which is past the fuzzer's on memory.
  fs::ImageOptions options{.max_pixels = 1 << 18};
  if (size % 3 > 0) options.frame = size % 3 - 1;
  for (const auto mode : {fs::ImageMode::unchanged, fs::ImageMode::gray, fs::ImageMode::rgba}) {
    options.mode = mode;
    fs::testing::may_refuse([&] { fs::read_image(path, options); });
  }
  return 0;
}
