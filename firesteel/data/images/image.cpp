#include "firesteel/data/images/image.h"

#include "firesteel/core/host_tensor.h"
#include "firesteel/core/input_file.h"
#include "firesteel/data/images/image_decoders.h"

namespace firesteel {
namespace {

constexpr uint64_t kMaxImageFileBytes = uint64_t{1} << 30;

// The weights are those of ITU-R 601, rounded as Pillow rounds them.
uint8_t luma(const uint8_t* rgb) {
  return (rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16;
}

at::Tensor planes_of(const at::Tensor& decoded, ImageMode mode) {
  const auto channels = static_cast<int64_t>(mode);
  const int64_t stride = decoded.size(2);
  const int64_t pixels = decoded.size(0) * decoded.size(1);
  at::Tensor image = detail::host_tensor({channels, decoded.size(0), decoded.size(1)}, at::kByte);
  const uint8_t* source = decoded.const_data_ptr<uint8_t>();
  for (int64_t channel = 0; channel < channels; ++channel) {
    uint8_t* plane = image.mutable_data_ptr<uint8_t>() + channel * pixels;
    if (mode == ImageMode::gray) {
      for (int64_t i = 0; i < pixels; ++i) plane[i] = luma(source + i * stride);
    } else if (channel < stride) {
      for (int64_t i = 0; i < pixels; ++i) plane[i] = source[i * stride + channel];
    } else {
      std::fill_n(plane, pixels, 255);
    }
  }
  return image;
}

}  // namespace

void detail::check_image_size(uint64_t width, uint64_t height, int64_t max_pixels,
                              uint64_t possible) {
  if (std::cmp_greater(width * height, max_pixels)) {
    refuse("it has ", width, " x ", height, " pixels; the limit, max_pixels, is ", max_pixels);
  }
  if (width * height > possible) {
    refuse("it is cut short or corrupt: it is too small for ", width, " x ", height, " pixels");
  }
}

at::Tensor read_image(const std::filesystem::path& path, const ImageOptions& options) {
  return detail::reading(path, [&] {
    const detail::InputFile file(path);
    const std::string start = file.read(0, std::min<uint64_t>(file.size(), 4));
    const bool png = start == "\x89PNG";
    if (!png && !start.starts_with("\xff\xd8\xff"))
      detail::refuse("it is neither a PNG nor a JPEG");
    const std::string bytes = file.read_all(kMaxImageFileBytes);
    const auto decode = png ? detail::decode_png : detail::decode_jpeg;
    return planes_of(decode(bytes, options.max_pixels), options.mode);
  });
}

}  // namespace firesteel
