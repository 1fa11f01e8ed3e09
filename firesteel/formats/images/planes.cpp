// Turns a decoder's pixels into upright planes of the channels that were asked for.

#include <ATen/Dispatch_v2.h>

#include <algorithm>
#include <limits>

#include "firesteel/formats/images/image_decoders.h"

namespace firesteel::detail {
namespace {

// The size of the upright image, and where its pixels lie among the samples.
struct PixelWalk {
  int64_t height;
  int64_t width;
  int64_t down;
  int64_t right;
  int64_t first = 0;
};

PixelWalk walk_of(const at::Tensor& samples, int orientation) {
  const int rows = orientation >= 5 ? 1 : 0;
  PixelWalk walk{samples.size(rows), samples.size(1 - rows), samples.stride(rows),
                 samples.stride(1 - rows)};
  if (orientation == 2 || orientation == 3 || orientation == 6 || orientation == 7) {
    walk.first += (walk.width - 1) * walk.right;
    walk.right = -walk.right;
  }
  if (orientation == 3 || orientation == 4 || orientation == 7 || orientation == 8) {
    walk.first += (walk.height - 1) * walk.down;
    walk.down = -walk.down;
  }
  return walk;
}

// White, full ink, or opaque.
template <class T>
T full_scale() {
  return std::is_integral_v<T> ? std::numeric_limits<T>::max() : static_cast<T>(1);
}

// The weights are those of ITU-R 601, rounded as Pillow rounds them.
template <class T>
T luma(T red, T green, T blue) {
  if constexpr (std::is_integral_v<T> && sizeof(T) < 8) {
    return (red * int64_t{19595} + green * int64_t{38470} + blue * int64_t{7471} + 0x8000) >> 16;
  } else {
    return static_cast<T>((19595.0L * red + 38470.0L * green + 7471.0L * blue) / 65536);
  }
}

at::Half luma(at::Half red, at::Half green, at::Half blue) { return luma<float>(red, green, blue); }

template <class T>
void divide_by_alpha(const DecodedImage& image) {
  const int colors = channels_of(image.colors);
  const auto full = static_cast<double>(full_scale<T>());
  T* const samples = static_cast<T*>(image.samples.data_ptr());
  for (int64_t at = 0; at < image.samples.numel(); at += image.samples.size(2)) {
    const auto alpha = static_cast<double>(samples[at + colors]);
    for (int i = 0; i < colors && alpha > 0; ++i) {
      const double color = static_cast<double>(samples[at + i]) * full / alpha;
      const bool overflows = std::is_integral_v<T> && !(color > -full && color < full);
      samples[at + i] = overflows ? full_scale<T>() : static_cast<T>(color);
    }
  }
}

// `value(pixel, channel)` gives each element. It is passed by value so that the loop keeps it in
// registers.
template <class T, class Value>
void fill_planes(const at::Tensor& planes, int64_t from, int64_t to, const T* samples,
                 const PixelWalk walk, const Value value) {
  T* const first = static_cast<T*>(planes.data_ptr());
  for (int64_t y = 0; y < walk.height; ++y) {
    const T* const source = samples + walk.first + y * walk.down;
    for (int64_t channel = from; channel < to; ++channel) {
      T* const row = first + (channel * walk.height + y) * walk.width;
      for (int64_t x = 0; x < walk.width; ++x) row[x] = value(source + x * walk.right, channel);
    }
  }
}

template <class T>
at::Tensor planes_of_type(const DecodedImage& image, ImageMode mode, const PixelWalk& walk) {
  if (image.alpha == Alpha::premultiplied) divide_by_alpha<T>(image);
  const int64_t channels =
      mode == ImageMode::unchanged ? image.samples.size(2) : static_cast<int64_t>(mode);
  at::Tensor planes =
      image_tensor({channels, walk.height, walk.width}, image.samples.scalar_type());
  const auto fill = [&](int64_t from, int64_t to, auto value) {
    fill_planes(planes, from, to, static_cast<const T*>(image.samples.data_ptr()), walk, value);
  };
  const auto fill_colors = [&](auto color) {
    if (mode != ImageMode::gray) return fill(0, 3, color);
    fill(0, 1, [color](const T* pixel, int64_t) {
      return luma(color(pixel, 0), color(pixel, 1), color(pixel, 2));
    });
  };
  const auto stored = [](const T* pixel, int64_t channel) { return pixel[channel]; };
  if (mode == ImageMode::unchanged) {
    fill(0, channels, stored);
  } else if (image.colors == Colors::gray) {
    fill(0, std::min<int64_t>(channels, 3), [](const T* pixel, int64_t) { return *pixel; });
  } else if (image.colors == Colors::rgb) {
    fill_colors(stored);
  } else if constexpr (std::is_same_v<T, uint8_t> || std::is_same_v<T, uint16_t>) {
    if (image.colors == Colors::palette) {
      fill_colors([&](const T* pixel, int64_t i) -> T { return image.palette[*pixel][i]; });
    } else {
      fill_colors([](const T* ink, int64_t i) -> T {
        const uint32_t full = full_scale<T>();
        return ((full - ink[i]) * (full - ink[3]) + full / 2) / full;
      });
    }
  }
  if (mode == ImageMode::rgba && image.alpha == Alpha::none) {
    fill(3, 4, [](const T*, int64_t) { return full_scale<T>(); });
  } else if (mode == ImageMode::rgba) {
    fill(3, 4,
         [alpha = channels_of(image.colors)](const T* pixel, int64_t) { return pixel[alpha]; });
  }
  return planes;
}

}  // namespace

at::Tensor planes_of(const DecodedImage& image, const ImageOptions& options) {
  if (image.colors == Colors::bands && options.mode != ImageMode::unchanged) {
    refuse("it has ", image.samples.size(2), " channels that are not marked as gray or as colors;",
           " read them with .mode = ImageMode::unchanged");
  }
  const PixelWalk walk = walk_of(image.samples, options.upright ? image.orientation : 1);
  return AT_DISPATCH_V2(image.samples.scalar_type(), "read_image", AT_WRAP([&] {
                          return planes_of_type<scalar_t>(image, options.mode, walk);
                        }),
                        AT_EXPAND(AT_INTEGRAL_TYPES_V2), AT_EXPAND(AT_FLOATING_TYPES), at::kHalf);
}

}  // namespace firesteel::detail
