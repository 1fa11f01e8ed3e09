#include <algorithm>
#include <bit>
#include <cstring>

#include "firesteel/formats/images/image_decoders.h"
#include "firesteel/formats/images/tiff_file.h"

namespace firesteel::detail {
namespace {

// A pixel of a TIFF can have any size. This allows four floats to each of `max_pixels`.
int64_t max_tiff_bytes(int64_t max_pixels) {
  return 16 * std::clamp(max_pixels, int64_t{1} << 20, int64_t{1} << 50);
}

// Thumbnails, the smaller levels of a pyramid, and masks are no pages.
void go_to_page(TiffFile& tiff, const ImageOptions& options) {
  std::vector<uint64_t> pages;
  for (bool first = true;; first = false) {
    if ((tiff.tag<uint32_t>(TIFFTAG_SUBFILETYPE, 0) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) ==
        0) {
      if (options.frame == std::ssize(pages)) return;
      pages.push_back(TIFFCurrentDirOffset(tiff.get()));
    }
    if (TIFFLastDirectory(tiff.get()) != 0) {
      if (pages.empty()) refuse("it holds only a preview, as a camera's raw file does; convert it");
      const uint64_t page = pages[chosen_frame(std::ssize(pages), options)];
      if (!first) tiff.check_tags(TIFFSetSubDirectory(tiff.get(), page) != 0);
      return;
    }
    tiff.check_tags(TIFFReadDirectory(tiff.get()) != 0);
  }
}

at::ScalarType tiff_sample_type(int format, int bits) {
  const int size = std::countr_zero(std::bit_ceil((bits + 7U) / 8));
  const bool whole = size < 4 && bits == 8 << size;
  if ((format == SAMPLEFORMAT_UINT || format == SAMPLEFORMAT_VOID) && (whole || bits < 16)) {
    return std::array{at::kByte, at::kUInt16, at::kUInt32, at::kUInt64}[size];
  }
  if (format == SAMPLEFORMAT_INT && whole) {
    return std::array{at::kChar, at::kShort, at::kInt, at::kLong}[size];
  }
  if (format == SAMPLEFORMAT_IEEEFP && whole && size > 0) {
    return std::array{at::kHalf, at::kFloat, at::kDouble}[size - 1];
  }
  refuse("it is a TIFF of ", bits, "-bit samples in SampleFormat ", format,
         ", which cannot be read");
}

// The most bytes that one byte can stand for, or 0 if there is no useful bound.
uint64_t best_tiff_ratio(int compression) {
  switch (compression) {
    case COMPRESSION_NONE:
      return 1;
    case COMPRESSION_PACKBITS:
      return 64;
    case COMPRESSION_DEFLATE:
    case COMPRESSION_ADOBE_DEFLATE:
      return kBestDeflateRatio;
    case COMPRESSION_LZW:
      return 4096;
    default:
      return 0;
  }
}

// The current page of a TIFF. Its pixels come in blocks, which are tiles or strips of whole rows.
class TiffPage {
 public:
  explicit TiffPage(TiffFile& tiff)
      : tiff_(tiff),
        width_(tiff.tag<uint32_t>(TIFFTAG_IMAGEWIDTH, 0)),
        height_(tiff.tag<uint32_t>(TIFFTAG_IMAGELENGTH, 0)),
        channels_(tiff.tag<uint16_t>(TIFFTAG_SAMPLESPERPIXEL, 1)),
        bits_(tiff.tag<uint16_t>(TIFFTAG_BITSPERSAMPLE, 1)),
        format_(tiff.tag<uint16_t>(TIFFTAG_SAMPLEFORMAT, SAMPLEFORMAT_UINT)),
        type_(tiff_sample_type(format_, bits_)),
        compression_(tiff.tag<uint16_t>(TIFFTAG_COMPRESSION, COMPRESSION_NONE)),
        photometric_(tiff.tag<uint16_t>(TIFFTAG_PHOTOMETRIC,
                                        channels_ == 3 ? PHOTOMETRIC_RGB : PHOTOMETRIC_MINISBLACK)),
        planar_(tiff.tag<uint16_t>(TIFFTAG_PLANARCONFIG, 0) == PLANARCONFIG_SEPARATE),
        tiled_(TIFFIsTiled(tiff.get()) != 0),
        block_width_(tiled_ ? tiff.tag<uint32_t>(TIFFTAG_TILEWIDTH, 0) : width_),
        block_height_(tiled_ ? tiff.tag<uint32_t>(TIFFTAG_TILELENGTH, 0)
                             : std::min(tiff.tag<uint32_t>(TIFFTAG_ROWSPERSTRIP, height_),
                                        static_cast<uint32_t>(height_))) {}

  DecodedImage read(uint64_t file_size, int64_t max_pixels) {
    check_size(file_size, max_pixels);
    DecodedImage image{.colors = colors(), .alpha = alpha()};
    image.orientation = tiff_.tag<uint16_t>(TIFFTAG_ORIENTATION, ORIENTATION_TOPLEFT);
    if (image.colors == Colors::palette) read_palette(image);
    if (photometric_ == PHOTOMETRIC_YCBCR && (compression_ != COMPRESSION_JPEG || planar_)) {
      image.samples = read_ycbcr(image.orientation);
      image.alpha = Alpha::none;
      return image;
    }
    if (photometric_ == PHOTOMETRIC_YCBCR) {
      TIFFSetField(tiff_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    }
    image.samples = read_blocks();
    if (photometric_ == PHOTOMETRIC_MINISWHITE && is_unsigned()) invert_gray(image.samples);
    return image;
  }

 private:
  bool is_unsigned() const { return format_ != SAMPLEFORMAT_INT && format_ != SAMPLEFORMAT_IEEEFP; }

  void check_size(uint64_t file_size, int64_t max_pixels) const {
    if (TIFFIsCODECConfigured(compression_) == 0) {
      refuse("it is a TIFF with compression ", compression_, ", which this libtiff cannot read");
    }
    if (tiff_.tag<uint32_t>(TIFFTAG_IMAGEDEPTH, 1) > 1) refuse("it is a TIFF of a volume");
    tiff_.check_pixels(block_width_ > 0 && block_height_ > 0 && channels_ > 0 && bits_ > 0);
    const uint64_t ratio = best_tiff_ratio(compression_);
    const int64_t bits = bits_ * (photometric_ == PHOTOMETRIC_YCBCR ? 1 : channels_);
    check_image_size(width_, height_, max_pixels,
                     ratio == 0 ? UINT64_MAX : file_size * ratio * 8 / bits);
    const auto padded = [](int64_t length, int64_t block) {
      const int64_t blocks = (length + block - 1) / block;
      return static_cast<double>(blocks * block);
    };
    const double bytes = padded(width_, block_width_) * padded(height_, block_height_) *
                         static_cast<double>(channels_ * c10::elementSize(type_));
    if (bytes > static_cast<double>(max_tiff_bytes(max_pixels))) {
      refuse("its strips or tiles hold ", bytes,
             " bytes; the limit, 16 for each of max_pixels, is ", max_tiff_bytes(max_pixels));
    }
  }

  // The meaning of the first channel that is no color.
  Alpha alpha() const {
    // Some writers add alpha to RGB and do not say so.
    if (photometric_ == PHOTOMETRIC_RGB && channels_ == 4 && tiff_.lacks_extra_samples_tag())
      return Alpha::straight;
    uint16_t count = 0;
    const uint16_t* kinds = nullptr;
    TIFFGetField(tiff_.get(), TIFFTAG_EXTRASAMPLES, &count, &kinds);
    if (count == 0 || channels_ - count != channels_of(declared_colors())) return Alpha::none;
    if (kinds[0] == EXTRASAMPLE_UNASSALPHA) return Alpha::straight;
    if (kinds[0] != EXTRASAMPLE_ASSOCALPHA) return Alpha::none;
    return photometric_ == PHOTOMETRIC_PALETTE ? Alpha::straight : Alpha::premultiplied;
  }

  Colors declared_colors() const {
    switch (photometric_) {
      case PHOTOMETRIC_MINISBLACK:
        return Colors::gray;
      case PHOTOMETRIC_MINISWHITE:
        return is_unsigned() ? Colors::gray : Colors::bands;
      case PHOTOMETRIC_RGB:
      case PHOTOMETRIC_YCBCR:
        return Colors::rgb;
      case PHOTOMETRIC_PALETTE:
        return type_ == at::kByte ? Colors::palette : Colors::bands;
      case PHOTOMETRIC_SEPARATED: {
        const bool cmyk = tiff_.tag<uint16_t>(TIFFTAG_INKSET, INKSET_CMYK) == INKSET_CMYK;
        return cmyk && is_unsigned() && (bits_ == 8 || bits_ == 16) ? Colors::cmyk : Colors::bands;
      }
      default:
        refuse("it is a TIFF in the color space (PhotometricInterpretation) ", photometric_,
               "; convert it to RGB");
    }
  }

  // GDAL and others store any number of bands as one of gray and the rest with no meaning.
  Colors colors() const {
    const Colors declared = declared_colors();
    const int64_t unexplained =
        channels_ - channels_of(declared) - (alpha() == Alpha::none ? 0 : 1);
    const bool fits = declared == Colors::gray ? unexplained == 0 : unexplained >= 0;
    return fits ? declared : Colors::bands;
  }

  void read_palette(DecodedImage& image) const {
    const uint16_t* red = nullptr;
    const uint16_t* green = nullptr;
    const uint16_t* blue = nullptr;
    tiff_.check_pixels(TIFFGetField(tiff_.get(), TIFFTAG_COLORMAP, &red, &green, &blue) != 0);
    const auto high = [](uint16_t value) { return static_cast<uint8_t>(value >> 8); };
    for (int i = 0; i < 1 << bits_; ++i) {
      image.palette[i] = {high(red[i]), high(green[i]), high(blue[i])};
    }
  }

  // Only this interface undoes subsampling. Asked for the file's own orientation, it turns nothing.
  at::Tensor read_ycbcr(int orientation) const {
    const at::Tensor rgba = image_tensor({height_, width_, 4}, at::kByte);
    tiff_.check_pixels(TIFFReadRGBAImageOriented(tiff_.get(), width_, height_,
                                                 static_cast<uint32_t*>(rgba.data_ptr()),
                                                 orientation, /*stop at an error*/ 1) != 0);
    return rgba.narrow(2, 0, 3);
  }

  at::Tensor read_blocks() const {
    TIFF* const tiff = tiff_.get();
    const int64_t together = planar_ ? 1 : channels_;
    const int64_t row_bytes = (block_width_ * together * bits_ + 7) / 8;
    tiff_.check_pixels(row_bytes == (tiled_ ? TIFFTileRowSize(tiff) : TIFFScanlineSize(tiff)));
    at::Tensor samples = image_tensor({height_, width_, channels_}, type_);
    const at::Tensor buffer = image_tensor({block_height_, row_bytes}, at::kByte);
    auto* const block = buffer.mutable_data_ptr<uint8_t>();
    for (int64_t plane = 0; plane < channels_; plane += together) {
      for (int64_t top = 0; top < height_; top += block_height_) {
        const int64_t rows = std::min(block_height_, height_ - top);
        const int64_t size = (tiled_ ? block_height_ : rows) * row_bytes;
        for (int64_t left = 0; left < width_; left += block_width_) {
          const tmsize_t got =
              tiled_ ? TIFFReadEncodedTile(tiff, TIFFComputeTile(tiff, left, top, 0, plane), block,
                                           size)
                     : TIFFReadEncodedStrip(tiff, TIFFComputeStrip(tiff, top, plane), block, size);
          tiff_.check_pixels(got == size);
          for (int64_t y = 0; y < rows; ++y) {
            copy_row(block + y * row_bytes, std::min(block_width_, width_ - left) * together,
                     samples, ((top + y) * width_ + left) * channels_ + plane);
          }
        }
      }
    }
    return samples;
  }

  // Copies `count` samples of a block's row to their places, from element `first` on.
  void copy_row(const uint8_t* row, int64_t count, const at::Tensor& samples, int64_t first) const {
    const int64_t size = samples.element_size();
    const int64_t step = planar_ ? channels_ * size : size;
    uint8_t* const target = static_cast<uint8_t*>(samples.data_ptr()) + first * size;
    if (bits_ == 8 * step) {
      std::memcpy(target, row, count * size);
    } else if (bits_ == 8 * size) {
      for (int64_t i = 0; i < count; ++i) std::memcpy(target + i * step, row + i * size, size);
    } else {
      const bool stretch = bits_ < 8 && photometric_ != PHOTOMETRIC_PALETTE;
      for (int64_t i = 0; i < count; ++i) {
        unsigned value = packed_sample(row, i, bits_);
        if (stretch) value = value * 255 / ((1U << bits_) - 1);
        std::memcpy(target + i * step, &value, size);
      }
    }
  }

  void invert_gray(const at::Tensor& samples) const {
    const uint64_t white = UINT64_MAX >> (64 - std::max(bits_, 8));
    const int64_t size = samples.element_size();
    auto* pixel = static_cast<uint8_t*>(samples.data_ptr());
    for (int64_t i = 0; i < height_ * width_; ++i, pixel += channels_ * size) {
      for (int byte = 0; byte < size; ++byte) pixel[byte] ^= white >> 8 * byte;
    }
  }

  TiffFile& tiff_;
  int64_t width_;
  int64_t height_;
  int64_t channels_;
  int bits_;
  int format_;
  at::ScalarType type_;
  int compression_;
  int photometric_;
  bool planar_;  // Each channel has blocks of its own.
  bool tiled_;
  int64_t block_width_;
  int64_t block_height_;
};

}  // namespace

DecodedImage decode_tiff(const InputFile& file, const ImageOptions& options) {
  TiffFile tiff(file, max_tiff_bytes(options.max_pixels));
  go_to_page(tiff, options);
  return TiffPage(tiff).read(file.size(), options.max_pixels);
}

}  // namespace firesteel::detail
