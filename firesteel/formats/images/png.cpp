#include <png.h>

#include <array>
#include <csetjmp>
#include <cstdio>

#include "firesteel/formats/images/image_decoders.h"

namespace firesteel::detail {
namespace {

// Not libpng's simplified interface, which changes the values for gamma.
class PngReader {
 public:
  explicit PngReader(std::string_view bytes) : rest_(bytes), size_(bytes.size()) {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning);
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) {
      png_destroy_read_struct(&png_, nullptr, nullptr);
      throw std::bad_alloc();
    }
  }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  DecodedImage read(const ImageOptions& options) {
    guarded([this] {
      png_set_read_fn(png_, this, on_read);
      // Text and profiles are skipped, and not inflated.
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
      png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_ALWAYS,
                                  reinterpret_cast<png_const_bytep>("eXIf"), 1);
      png_read_info(png_, info_);
    });
    const int64_t width = png_get_image_width(png_, info_);
    const int64_t height = png_get_image_height(png_, info_);
    const int depth = png_get_bit_depth(png_, info_);
    const int bits = depth * png_get_channels(png_, info_);
    check_image_size(width, height, options.max_pixels, size_ * kBestDeflateRatio * 8 / bits);
    int passes = 0;
    guarded([&] {
      if (options.mode != ImageMode::unchanged) {
        png_set_expand(png_);  // A palette becomes colors, and a transparent color becomes alpha.
      } else if (png_get_color_type(png_, info_) == PNG_COLOR_TYPE_PALETTE) {
        png_set_packing(png_);
      } else if (depth < 8) {
        png_set_expand_gray_1_2_4_to_8(png_);
      }
      png_set_swap(png_);
      passes = png_set_interlace_handling(png_);
      png_read_update_info(png_, info_);
    });
    const int channels = png_get_channels(png_, info_);
    const at::Tensor samples =
        image_tensor({height, width, channels}, depth == 16 ? at::kUInt16 : at::kByte);
    auto* const rows = static_cast<uint8_t*>(samples.data_ptr());
    const int64_t row_bytes = samples.stride(0) * samples.element_size();
    guarded([&] {
      for (int64_t i = 0; i < passes * height; ++i) {
        png_read_row(png_, rows + i % height * row_bytes, nullptr);
      }
      png_read_end(png_, info_);
    });
    return {samples, channels < 3 ? Colors::gray : Colors::rgb,
            channels % 2 == 0 ? Alpha::straight : Alpha::none, orientation()};
  }

 private:
  // The EXIF chunk is the only one that is kept. It may come before the pixels or after them.
  int orientation() const {
    png_unknown_chunkp chunks = nullptr;
    if (png_get_unknown_chunks(png_, info_, &chunks) == 0) return 1;
    return exif_orientation({reinterpret_cast<const char*>(chunks->data), chunks->size});
  }

  // libpng reports an error by a jump, so `calls` must own nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(png_jmpbuf(png_)) != 0) refuse("it is a broken PNG: ", message_.data());
    calls();
  }

  static void on_error(png_structp png, const char* text) {
    auto& message = static_cast<PngReader*>(png_get_error_ptr(png))->message_;
    std::snprintf(message.data(), message.size(), "%s", text);
    png_longjmp(png, 1);
  }

  static void on_warning(png_structp /*png*/, const char* /*text*/) {}

  static void on_read(png_structp png, png_bytep target, size_t count) {
    std::string_view& rest = static_cast<PngReader*>(png_get_io_ptr(png))->rest_;
    if (count > rest.size()) png_error(png, "it is cut short");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(target), count));
  }

  std::string_view rest_;
  uint64_t size_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::array<char, 256> message_{};
};

}  // namespace

DecodedImage decode_png(const InputFile& file, const ImageOptions& options) {
  chosen_frame(1, options);
  return PngReader(file.read_all(kMaxImageFileBytes)).read(options);
}

}  // namespace firesteel::detail
