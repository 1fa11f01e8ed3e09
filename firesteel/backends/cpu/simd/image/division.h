#pragma once

// How the threads share out a convolution. Each takes some columns (filters or channels) of some
// lines of the images. It packs the weights of its own columns, so no thread waits for another.

#include "firesteel/backends/cpu/simd/image/window.h"

namespace FIRESTEEL_SIMD {

/// Several whole images, or some lines of one.
struct ImageBlock {
  Range images;
  Range lines;
};

struct ImageWork {
  int64_t cycles;
  int64_t images;
  int64_t height;
  int64_t width;
  int64_t most_pixels;  ///< In a block, unless one line has more.
  int64_t groups;
  int64_t columns;  ///< Of each group.
  int64_t most_columns;
  int64_t pixels_of_setup;     ///< Preparing a part costs as much as so many of its pixels.
  int64_t columns_of_reading;  ///< Reading a block costs as much as so many of its columns.
};

class Division {
 public:
  explicit Division(const ImageWork& work);

  /// Calls `visit(group, columns of the group)` for each of a share's parts.
  template <class F>
  void for_each_part(int share, const F& visit) const {
    const Range parts = part_of(groups_ * pieces_, share / down, shares / down);
    for (int64_t i = parts.begin; i < parts.end; ++i) {
      visit(i / pieces_, part_of(columns_, static_cast<int>(i % pieces_), pieces_, kLanes));
    }
  }

  /// Calls `visit(block, next block)`. The one after the last has no images.
  template <class F>
  void for_each_block(int share, const F& visit) const {
    Range left = part_of(lines_, share % down, down);
    for (ImageBlock block = take_block(left); length(block.images) > 0;) {
      const ImageBlock next = take_block(left);
      visit(block, next);
      block = next;
    }
  }

  int shares;
  int down = 1;  ///< Into how many ranges the lines are cut.
  // The most that a part or a block has.
  int64_t widest = 0;  ///< In columns, and a multiple of the lanes.
  int64_t images;
  int64_t lines;  ///< Of each image.

 private:
  ImageBlock take_block(Range& left) const;

  int64_t groups_;
  int64_t columns_;
  int pieces_ = 1;
  int64_t height_;
  int64_t lines_;
};

/// At least `size` floats, in an odd number of cache lines. Rows this far apart do not crowd into a
/// few sets of the cache.
inline int64_t odd_lines(int64_t size) { return (ceil_div(size, 16) | 1) * 16; }

/// Memory for each share. A vector may be read beyond the end. A page lies between two rooms, or
/// the processor would fetch ahead into the lines that another core is writing.
template <class T>
class Rooms {
 public:
  Rooms(int shares, int64_t size)
      : stride_(size == 0 ? 0 : ceil_div(size, 16) * 16 + (shares > 1 ? 1024 : 16)),
        memory_(shares * stride_) {
    static_assert(sizeof(T) == sizeof(float));
  }

  T* operator[](int share) const { return reinterpret_cast<T*>(memory_.data) + share * stride_; }

 private:
  int64_t stride_;
  Scratch memory_;
};

}  // namespace FIRESTEEL_SIMD
