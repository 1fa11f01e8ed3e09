#pragma once

// The convolutions work on channels-last blocks. Images in planes, and those that need padding, are
// copied a block at a time, so that the copy stays in the cache.

#include "firesteel/backends/cpu/simd/image/division.h"
#include "firesteel/backends/cpu/simd/image/prefetcher.h"

namespace FIRESTEEL_SIMD {

/// A block of pixels, each with its channels side by side, and the strides between them.
struct Pixels {
  float* data;
  int64_t image;
  int64_t line;
  int64_t pixel;
};

/// Images with their size.
struct Frames : Images {
  int64_t height;
  int64_t width;

  bool has_planes() const { return channel_stride != 1; }
  /// A block where it lies. In planes, its channels are not side by side.
  Pixels in_place(const ImageBlock& block, int64_t first_channel) const;
  /// The lines may reach beyond the image.
  BlockFetcher::Region region(ImageBlock block, Range channels) const;
  void copy_to(const Pixels& to, const ImageBlock& block, Range channels) const;
  void copy_from(const Pixels& from, const ImageBlock& block, Range channels) const;
};

template <class Task>
Frames frames_in(const Task& task) {
  return {task.in, task.window.y.in, task.window.x.in};
}
template <class Task>
Frames frames_out(const Task& task) {
  return {task.out, task.window.y.out, task.window.x.out};
}

/// A block with no gaps between its lines and images.
inline Pixels dense_pixels(float* data, const ImageBlock& block, int64_t width, int64_t pixel) {
  return {data, length(block.lines) * width * pixel, width * pixel, pixel};
}

/// Writes the offset of each pixel of a block to a table, and returns their number.
int64_t list_pixels(const Pixels& pixels, const ImageBlock& block, int64_t width, int32_t* table);

/// Writes the offsets under a window to a table: for each tap, those of so many channels.
void list_patch(const Window& window, const Pixels& pixels, int64_t channels, int32_t* table);

/// The inputs under the windows of a block of outputs, with zeros for the padding.
class PaddedInputs {
 public:
  /// A block has at most `images` images, `lines` lines and `window.channels` channels. Unless
  /// `always_copies`, what needs no copy is read in place, and may not be read beyond its channels.
  PaddedInputs(const Frames& frames, const Window& window, int shares, int64_t images,
               int64_t lines, bool always_copies = false);

  /// The strides between neighbouring inputs, which are the same for each block.
  Pixels strides() const { return strides_; }
  /// The first input of each window.
  Pixels read(int share, const ImageBlock& block, Range channels) const;
  /// The memory that `read` reads.
  BlockFetcher::Region region(const ImageBlock& block, Range channels) const;

 private:
  Range lines_under(Range outputs) const;

  Frames frames_;
  Window window_;
  bool copies_;
  Pixels strides_;
  Rooms<float> rooms_;
};

/// Where a kernel writes a block of outputs: in place, or to a room from which it goes to planes.
class BlockOutputs {
 public:
  BlockOutputs(const Frames& frames, int shares, int64_t most_lines, int64_t most_channels)
      : frames_(frames),
        rooms_(shares, frames.has_planes() ? most_lines * frames.width * most_channels : 0) {}

  template <class F>
  void write(int share, const ImageBlock& block, Range channels, const F& compute) const {
    const Pixels out = frames_.has_planes() ? dense_pixels(rooms_[share], block, frames_.width,
                                                           whole_vectors(length(channels)))
                                            : frames_.in_place(block, channels.begin);
    compute(out);
    if (frames_.has_planes()) frames_.copy_from(out, block, channels);
  }

 private:
  Frames frames_;
  Rooms<float> rooms_;
};

/// Some filters of one group, side by side for each tap and channel.
struct PackedFilters {
  float* data;
  int64_t tap_stride;
  int64_t channel_stride;
};

void pack_filters(const Convolution& task, int64_t group, Range filters, const PackedFilters& to);
void unpack_filters(const Convolution& task, int64_t group, Range filters,
                    const PackedFilters& from);

/// Packs each panel as a matrix with a row for each tap and channel, filled up to whole vectors.
/// The panel from column j on starts j times the number of rows into `to`.
void pack_panels(const Convolution& task, int64_t group, Range filters, float* to);

}  // namespace FIRESTEEL_SIMD
