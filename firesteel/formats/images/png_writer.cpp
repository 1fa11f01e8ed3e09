#include "firesteel/formats/images/png_writer.h"

#include <c10/util/ScopeExit.h>
#include <png.h>

#include <csetjmp>
#include <sstream>

#include "firesteel/core/refusal.h"

namespace firesteel::detail {
namespace {

// Returns false if libpng gives up. It does so with `longjmp`, so nothing here has a destructor.
// Its simplified interface is not used, since that refuses a side of over a million pixels.
bool write_png(png_structp png, png_infop info, const uint8_t* pixels, int64_t height,
               int64_t width, int64_t channels) {
  if (setjmp(png_jmpbuf(png)) != 0) return false;
  png_set_user_limits(png, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
  png_set_IHDR(png, info, width, height, /*bit_depth=*/8,
               channels == 1   ? PNG_COLOR_TYPE_GRAY
               : channels == 3 ? PNG_COLOR_TYPE_RGB
                               : PNG_COLOR_TYPE_RGBA,
               PNG_INTERLACE_NONE, PNG_COMPRESSION_TYPE_DEFAULT, PNG_FILTER_TYPE_DEFAULT);
  png_set_filter(png, PNG_FILTER_TYPE_DEFAULT, PNG_FILTER_NONE);  // Trying each filter is slow.
  png_write_info(png, info);
  for (int64_t y = 0; y < height; ++y) png_write_row(png, pixels + y * width * channels);
  png_write_end(png, nullptr);
  return true;
}

}  // namespace

std::string encode_png(std::span<const uint8_t> pixels, int64_t height, int64_t width,
                       int64_t channels) {
  const auto refuse_image = [&] {
    refuse("cannot write ", pixels.size(), " bytes as a PNG image of ", height, " x ", width, " x ",
           channels);
  };
  if ((channels != 1 && channels != 3 && channels != 4) ||
      double(height) * double(width) * double(channels) != double(pixels.size())) {
    refuse_image();
  }
  png_structp png = png_create_write_struct(
      PNG_LIBPNG_VER_STRING, nullptr, [](png_structp it, png_const_charp) { png_longjmp(it, 1); },
      [](png_structp, png_const_charp) {});
  png_infop info = png_create_info_struct(png);
  const auto destroy = c10::make_scope_exit([&] { png_destroy_write_struct(&png, &info); });
  std::ostringstream file;  // It throws nothing through libpng when memory runs out.
  const auto add = [](png_structp it, png_bytep bytes, size_t size) {
    static_cast<std::ostringstream*>(png_get_io_ptr(it))
        ->write(reinterpret_cast<const char*>(bytes), static_cast<std::streamsize>(size));
  };
  png_set_write_fn(png, &file, add, [](png_structp) {});
  if (info == nullptr || !write_png(png, info, pixels.data(), height, width, channels) || !file) {
    refuse_image();
  }
  return std::move(file).str();
}

}  // namespace firesteel::detail
