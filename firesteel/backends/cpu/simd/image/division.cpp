#include "firesteel/backends/cpu/simd/image/division.h"

namespace FIRESTEEL_SIMD {

Division::Division(const ImageWork& work)
    : shares(shares_for(work.cycles)),
      groups_(work.groups),
      columns_(work.columns),
      height_(work.height),
      lines_(work.images * work.height) {
  const int64_t vectors = ceil_div(work.columns, kLanes);
  const int64_t fewest = ceil_div(vectors, max(1, work.most_columns / kLanes));
  int64_t least_cost = INT64_MAX;
  for (int across = 1; across <= shares; ++across) {
    if (shares % across != 0) continue;
    const int64_t step = ceil_div(across, work.groups);
    const int64_t pieces = min(vectors, ceil_div(fewest, step) * step);
    const int64_t width = ceil_div(vectors, pieces) * kLanes;
    const int64_t cost =
        ceil_div(work.groups * pieces, across) *
        (width * work.pixels_of_setup +
         (width + work.columns_of_reading) * ceil_div(lines_, shares / across) * work.width);
    if (cost >= least_cost) continue;
    least_cost = cost;
    down = shares / across;
    pieces_ = static_cast<int>(pieces);
    widest = width;
  }
  const int64_t most_lines = max(1, min(work.most_pixels / work.width, ceil_div(lines_, down)));
  images = max(1, most_lines / height_);
  lines = ceil_div(height_, ceil_div(height_, most_lines));
}

ImageBlock Division::take_block(Range& left) const {
  if (length(left) == 0) return {};
  const int64_t image = left.begin / height_;
  const int64_t line = left.begin % height_;
  const int64_t count = min(min(lines, height_ - line), length(left));
  const int64_t whole = count == height_ ? min(images, length(left) / height_) : 1;
  left.begin += whole * count;
  return {{image, image + whole}, {line, line + count}};
}

}  // namespace FIRESTEEL_SIMD
