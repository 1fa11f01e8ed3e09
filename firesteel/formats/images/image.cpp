#include "firesteel/formats/images/image.h"

#include <utility>

#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/formats/images/image_formats.h"

namespace firesteel {

void detail::check_image_size(uint64_t width, uint64_t height, int64_t max_pixels,
                              uint64_t possible) {
  if (width == 0 || height == 0) refuse("it has ", width, " x ", height, " pixels");
  if (std::cmp_greater(width * height, max_pixels)) {
    refuse("it has ", width, " x ", height, " pixels; the limit, max_pixels, is ", max_pixels);
  }
  if (width * height > possible) {
    refuse("it is cut short or corrupt: it is too small for ", width, " x ", height, " pixels");
  }
}

int64_t detail::chosen_frame(int64_t count, const ImageOptions& options) {
  if (count > 1 && !options.frame) {
    refuse("it holds ", count, " pages or frames; choose one with .frame, from 0 to ", count - 1);
  }
  const int64_t frame = options.frame.value_or(0);
  if (frame < 0 || frame >= count) {
    refuse("expected a .frame from 0 to ", count - 1, ", got ", frame);
  }
  return frame;
}

at::Tensor detail::image_tensor(at::IntArrayRef shape, at::ScalarType type) {
  try {
    return host_tensor(shape, type);
  } catch (const c10::Error&) {
    refuse("there is not enough memory for its pixels, of shape ", shape, " and type ", type);
  }
}

at::Tensor read_image(const std::filesystem::path& path, const ImageOptions& options) {
  return detail::reading(path, [&] {
    const detail::InputFile file(path);
    if (file.size() == 0) detail::refuse("it is empty");
    const detail::ImageFormat* format = detail::format_by_content(file);
    if (format == nullptr) {
      detail::refuse("it is not a ", detail::kReadableImageFormats, " image: it starts with ",
                     detail::in_quotes(file.read(0, std::min<uint64_t>(file.size(), 16))));
    }
    detail::require_decoder(*format);
    return detail::planes_of(format->decode(file, options), options);
  });
}

}  // namespace firesteel
