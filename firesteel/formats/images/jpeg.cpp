#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <span>

#include "firesteel/formats/images/image_decoders.h"

// These need <cstdio> before them, and each other in this order.
// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

namespace firesteel::detail {
namespace {

constexpr int kMaxJpegScans = 100;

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

  DecodedImage read(std::string_view bytes, int64_t max_pixels) {
    guarded([&] {
      jpeg_create_decompress(&jpeg_);
      jpeg_.progress = &progress_;
      jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
      jpeg_set_marker_processor(&jpeg_, JPEG_APP0 + 1, on_app1);
      jpeg_read_header(&jpeg_, TRUE);
    });
    // Huffman coding spends at least a bit on each block of 64 pixels.
    check_image_size(jpeg_.image_width, jpeg_.image_height, max_pixels, bytes.size() * 8 * 64);
    const int stored = jpeg_.num_components;
    const Colors colors = stored == 1 ? Colors::gray : stored == 4 ? Colors::cmyk : Colors::rgb;
    jpeg_.out_color_space = stored == 1 ? JCS_GRAYSCALE : stored == 4 ? JCS_CMYK : JCS_RGB;
    const at::Tensor samples =
        image_tensor({jpeg_.image_height, jpeg_.image_width, channels_of(colors)}, at::kByte);
    uint8_t* const rows = samples.mutable_data_ptr<uint8_t>();
    const int64_t row_bytes = samples.stride(0);
    guarded([&] {
      jpeg_start_decompress(&jpeg_);
      while (jpeg_.output_scanline < jpeg_.output_height) {
        JSAMPROW row = rows + jpeg_.output_scanline * row_bytes;
        jpeg_read_scanlines(&jpeg_, &row, 1);
      }
      jpeg_finish_decompress(&jpeg_);
    });
    if (colors == Colors::cmyk) {
      // Photoshop, which writes nearly all such files, stores the inks inverted.
      for (uint8_t& ink : std::span(rows, samples.nbytes())) ink = 255 - ink;
    }
    return {samples, colors, Alpha::none, exif_orientation(exif_)};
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

  // Finds the first EXIF segment where it lies in the file. libjpeg would copy every segment.
  static boolean on_app1(j_decompress_ptr jpeg) {
    jpeg_source_mgr& source = *jpeg->src;
    const size_t size =
        source.bytes_in_buffer < 2
            ? 2
            : std::max(2, source.next_input_byte[0] << 8 | source.next_input_byte[1]);
    if (size > source.bytes_in_buffer) ERREXIT(jpeg, JERR_INPUT_EOF);
    const std::string_view segment(reinterpret_cast<const char*>(source.next_input_byte) + 2,
                                   size - 2);
    std::string_view& exif = static_cast<JpegReader*>(jpeg->client_data)->exif_;
    if (exif.empty() && segment.starts_with("Exif")) exif = segment;
    source.skip_input_data(jpeg, static_cast<long>(size));
    return TRUE;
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
  std::string_view exif_;
  std::jmp_buf escape_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

}  // namespace

DecodedImage decode_jpeg(const InputFile& file, const ImageOptions& options) {
  chosen_frame(1, options);
  return JpegReader().read(file.read_all(kMaxImageFileBytes), options.max_pixels);
}

}  // namespace firesteel::detail
