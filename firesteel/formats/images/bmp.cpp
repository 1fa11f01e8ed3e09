// The one format with no library. stb_image and Leptonica refuse run lengths and some common
// headers, and SDL and FreeImage bring dozens of other packages with them.

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "firesteel/formats/images/image_decoders.h"

namespace firesteel::detail {
namespace {

enum class BmpCoding : uint32_t { plain = 0, runs8 = 1, runs4 = 2, masks = 3, alpha_masks = 6 };

class BmpReader {
 public:
  explicit BmpReader(std::string_view bytes)
      : bytes_(bytes), start_(field<uint32_t>(10)), header_size_(field<uint32_t>(kHeader)) {
    const bool os2 = header_size_ == 12;
    if (!os2 && header_size_ < 40) broken("its header has ", header_size_, " bytes");
    if (start_ < kHeader + header_size_) broken("its pixels start inside its header");
    if (start_ > bytes.size()) refuse("it is cut short before its pixels");
    width_ = os2 ? field<uint16_t>(18) : field<int32_t>(18);
    const int64_t height = os2 ? field<uint16_t>(20) : field<int32_t>(22);
    if (width_ < 0) broken("its width is ", width_);
    top_down_ = height < 0;
    height_ = std::abs(height);
    bits_ = field<uint16_t>(os2 ? 24 : 28);
    coding_ = os2 ? BmpCoding::plain : field<BmpCoding>(30);
    if (!has_known_coding()) {
      refuse("it is a BMP of ", bits_, " bits with compression ", static_cast<uint32_t>(coding_),
             ", which cannot be read; convert it to PNG");
    }
  }

  DecodedImage read(int64_t max_pixels) const {
    check_image_size(width_, height_, max_pixels);
    if (!has_runs()) {
      // Some writers leave out the padding of the last row.
      const uint64_t needed = (height_ - 1) * row_bytes() + (width_ * bits_ + 7) / 8;
      if (needed > bytes_.size() - start_) check_image_size(width_, height_, max_pixels, 0);
    }
    return bits_ <= 8 ? read_indices() : read_colors();
  }

 private:
  static constexpr uint64_t kHeader = 14;  // Where the header starts.

  template <class... Parts>
  [[noreturn]] static void broken(const Parts&... parts) {
    refuse("it is a broken BMP: ", parts...);
  }

  template <class T>
  T field(uint64_t offset) const {
    return number_at<T>(bytes_, offset);
  }

  bool has_runs() const { return coding_ == BmpCoding::runs8 || coding_ == BmpCoding::runs4; }

  bool has_known_coding() const {
    switch (coding_) {
      case BmpCoding::plain:
        return bits_ == 24 || (bits_ <= 32 && std::has_single_bit(bits_));
      case BmpCoding::runs8:
        return bits_ == 8;
      case BmpCoding::runs4:
        return bits_ == 4;
      case BmpCoding::masks:
      case BmpCoding::alpha_masks:
        return bits_ == 16 || bits_ == 32;
    }
    return false;
  }

  int64_t row_bytes() const { return (width_ * bits_ + 31) / 32 * 4; }
  const uint8_t* bytes_at(uint64_t offset) const {
    return reinterpret_cast<const uint8_t*>(bytes_.data()) + offset;
  }
  // Where row `y` of the file goes.
  uint8_t* row_of(const at::Tensor& samples, int64_t y) const {
    return samples.mutable_data_ptr<uint8_t>() +
           (top_down_ ? y : height_ - 1 - y) * samples.stride(0);
  }

  DecodedImage read_indices() const {
    DecodedImage image{image_tensor({height_, width_, 1}, at::kByte), Colors::palette};
    const uint64_t table = kHeader + header_size_;
    const uint64_t entry_bytes = header_size_ == 12 ? 3 : 4;
    const uint64_t entries = std::min<uint64_t>((start_ - table) / entry_bytes, 1U << bits_);
    if (entries == 0) broken("it has no palette");
    for (uint64_t i = 0; i < entries; ++i) {
      const uint8_t* const bgr = bytes_at(table + i * entry_bytes);
      image.palette[i] = {bgr[2], bgr[1], bgr[0]};
    }
    if (has_runs()) {
      expand_runs(image.samples);
      return image;
    }
    for (int64_t y = 0; y < height_; ++y) {
      const uint8_t* const source = bytes_at(start_ + y * row_bytes());
      uint8_t* const row = row_of(image.samples, y);
      for (int64_t x = 0; x < width_; ++x) row[x] = packed_sample(source, x, bits_);
    }
    return image;
  }

  // Pairs of a count and a value. After a count of 0, the value is a command or a number of pixels.
  void expand_runs(const at::Tensor& indices) const {
    constexpr int kEndOfRow = 0;
    constexpr int kEndOfImage = 1;
    constexpr int kMove = 2;
    std::fill_n(indices.mutable_data_ptr<uint8_t>(), indices.nbytes(), 0);
    uint64_t offset = start_;
    const auto take = [&](uint64_t count) {
      if (count > bytes_.size() - offset) refuse("it is cut short in its pixels");
      offset += count;
      return bytes_at(offset - count);
    };
    for (int64_t x = 0, y = 0; y < height_;) {
      const uint8_t* const pair = take(2);
      const bool repeats = pair[0] > 0;
      if (!repeats && pair[1] == kEndOfImage) return;
      if (!repeats && pair[1] == kEndOfRow) {
        x = 0;
        ++y;
      } else if (!repeats && pair[1] == kMove) {
        const uint8_t* const steps = take(2);
        x += steps[0];
        y += steps[1];
      } else {
        const int count = repeats ? pair[0] : pair[1];
        // A run may go on into the row's padding.
        if (x + count > row_bytes() * 8 / bits_) broken("a run passes the end of row ", y);
        const uint8_t* const source = repeats ? pair + 1 : take((count * bits_ + 15) / 16 * 2);
        uint8_t* const row = row_of(indices, y);
        for (int i = 0; i < count && x + i < width_; ++i) {
          row[x + i] = packed_sample(source, repeats ? i % (8 / bits_) : i, bits_);
        }
        x += count;
      }
    }
  }

  // The bits of red, green, blue and perhaps alpha in a pixel.
  std::vector<uint32_t> masks() const {
    if (coding_ == BmpCoding::plain) {
      return bits_ == 16 ? std::vector<uint32_t>{0x7c00, 0x3e0, 0x1f}
                         : std::vector<uint32_t>{0xff0000, 0xff00, 0xff};
    }
    std::vector masks{field<uint32_t>(54), field<uint32_t>(58), field<uint32_t>(62)};
    if ((header_size_ >= 56 || coding_ == BmpCoding::alpha_masks) && field<uint32_t>(66) != 0) {
      masks.push_back(field<uint32_t>(66));
    }
    for (const uint32_t mask : masks) {
      if (mask == 0) broken("one of its colors has no bits");
      if (mask >> std::countr_zero(mask) > 255) {
        refuse("it is a BMP with more than 8 bits to a color; convert it to PNG");
      }
    }
    return masks;
  }

  DecodedImage read_colors() const {
    const std::vector<uint32_t> fields = masks();
    const int64_t channels = std::ssize(fields);
    const at::Tensor samples = image_tensor({height_, width_, channels}, at::kByte);
    const int pixel_bytes = bits_ / 8;
    for (int64_t channel = 0; channel < channels; ++channel) {
      const int shift = std::countr_zero(fields[channel]);
      const uint32_t most = fields[channel] >> shift;
      std::array<uint8_t, 256> scaled{};
      for (uint32_t value = 0; value <= most; ++value) scaled[value] = value * 255 / most;
      for (int64_t y = 0; y < height_; ++y) {
        const uint8_t* source = bytes_at(start_ + y * row_bytes());
        uint8_t* const row = row_of(samples, y) + channel;
        for (int64_t x = 0; x < width_; ++x, source += pixel_bytes) {
          uint32_t pixel = source[0] | source[1] << 8;
          if (pixel_bytes > 2) pixel |= source[2] << 16;
          if (pixel_bytes > 3) pixel |= uint32_t{source[3]} << 24;
          row[x * channels] = scaled[pixel >> shift & most];
        }
      }
    }
    return {samples, Colors::rgb, channels == 4 ? Alpha::straight : Alpha::none};
  }

  std::string_view bytes_;
  uint64_t start_;  // Of the pixels.
  uint64_t header_size_;
  int64_t width_;
  int64_t height_;
  bool top_down_;
  uint16_t bits_;
  BmpCoding coding_;
};

}  // namespace

DecodedImage decode_bmp(const InputFile& file, const ImageOptions& options) {
  chosen_frame(1, options);
  return BmpReader(file.read_all(kMaxImageFileBytes)).read(options.max_pixels);
}

}  // namespace firesteel::detail
