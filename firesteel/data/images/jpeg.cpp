#include <array>
#include <csetjmp>
#include <cstdio>

#include "firesteel/core/host_tensor.h"
#include "firesteel/core/input_file.h"
#include "firesteel/data/images/image_decoders.h"

// These need <cstdio> before them, and each other in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace firesteel::detail {
namespace {

constexpr int kMaxJpegScans = 100;

// Photoshop, which writes nearly all such files, stores the inks inverted.
at::Tensor rgb_from_cmyk(const at::Tensor& inks) {
  at::Tensor image = host_tensor({inks.size(0), inks.size(1), 3}, at::kByte);
  const uint8_t* ink = inks.const_data_ptr<uint8_t>();
  uint8_t* light = image.mutable_data_ptr<uint8_t>();
  for (int64_t pixel = 0; pixel < inks.size(0) * inks.size(1); ++pixel, ink += 4) {
    for (int channel = 0; channel < 3; ++channel) *light++ = (ink[channel] * ink[3] + 127) / 255;
  }
  return image;
}

class JpegReader {
 public:
  JpegReader() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
    progress_.progress_monitor = on_progress;
  }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&jpeg_); }

  at::Tensor read(std::string_view bytes, int64_t max_pixels) {
    guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_read_header(&jpeg_, TRUE);
    });
    // Huffman coding spends at least a bit on each block of 64 pixels.
    check_image_size(jpeg_.image_width, jpeg_.image_height, max_pixels, bytes.size() * 8 * 64);
    const bool cmyk = jpeg_.num_components == 4;
    jpeg_.out_color_space = cmyk ? JCS_CMYK : JCS_RGB;
    at::Tensor image =
        host_tensor({jpeg_.image_height, jpeg_.image_width, cmyk ? 4 : 3}, at::kByte);
    uint8_t* const rows = image.mutable_data_ptr<uint8_t>();
    const int64_t row_bytes = image.stride(0);
    guarded([&] {
      jpeg_start_decompress(&jpeg_);
      while (jpeg_.output_scanline < jpeg_.output_height) {
        JSAMPROW row = rows + jpeg_.output_scanline * row_bytes;
        jpeg_read_scanlines(&jpeg_, &row, 1);
      }
      jpeg_finish_decompress(&jpeg_);
    });
    return cmyk ? rgb_from_cmyk(image) : image;
  }

 private:
  // libjpeg reports an error by a jump, so `calls` must own nothing that has a destructor.
  template <class Calls>
  void guarded(const Calls& calls) {
    if (setjmp(escape_) != 0) refuse("it is a broken JPEG: ", message_.data());
    calls();
  }

  static JpegReader& self(j_common_ptr jpeg) {
    return *static_cast<JpegReader*>(jpeg->client_data);
  }

  static void on_error(j_common_ptr jpeg) {
    jpeg->err->format_message(jpeg, self(jpeg).message_.data());
    std::longjmp(self(jpeg).escape_, 1);
  }

  // For damaged pixels libjpeg only warns, and makes them gray. Cameras cause the other warnings.
  static void on_message(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool harmless = code == JWRN_EXTRANEOUS_DATA || code == JWRN_JFIF_MAJOR ||
                          code == JWRN_ADOBE_XFORM || code == JWRN_NOT_SEQUENTIAL;
    if (level < 0 && !harmless) on_error(jpeg);
  }

  // Each scan of a progressive file, however short, costs a pass over the whole image.
  static void on_progress(j_common_ptr jpeg) {
    JpegReader& reader = self(jpeg);
    if (reader.jpeg_.input_scan_number <= kMaxJpegScans) return;
    std::snprintf(reader.message_.data(), reader.message_.size(), "it has more than %d scans",
                  kMaxJpegScans);
    std::longjmp(reader.escape_, 1);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

}  // namespace

at::Tensor decode_jpeg(std::string_view bytes, int64_t max_pixels) {
  return JpegReader().read(bytes, max_pixels);
}

}  // namespace firesteel::detail
