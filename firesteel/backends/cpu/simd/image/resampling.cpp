#include "firesteel/backends/cpu/simd/image/layout.h"

namespace FIRESTEEL_SIMD {
namespace {

// The inputs on which these outputs depend.
Range sources_of(const Resampling::Axis& axis, Range outputs) {
  Range sources{axis.in, 0};
  for (int64_t i = axis.starts[outputs.begin]; i < axis.starts[outputs.end]; ++i) {
    sources = {min(sources.begin, axis.terms[i].source),
               max(sources.end, axis.terms[i].source + 1)};
  }
  return sources.begin < sources.end ? sources : Range{0, 0};
}

// Makes output i of `to` from the inputs along an axis, for `count` neighbouring floats.
FIRESTEEL_INLINE inline void mix(const Resampling::Axis& axis, int64_t i, const float* from,
                                 int64_t first, int64_t stride, int64_t count, float* to) {
  const Resampling::Term* const begin = axis.terms + axis.starts[i];
  const Resampling::Term* const end = axis.terms + axis.starts[i + 1];
  if (begin == end) return fill(to, count, 0);
  for_each_vector(count, [&](auto at) FIRESTEEL_INLINE {
    Vec sum = begin->factor * at.load(from + (begin->source - first) * stride);
    for (const Resampling::Term* term = begin + 1; term != end; ++term) {
      sum += term->factor * at.load(from + (term->source - first) * stride);
    }
    at.store(to, sum);
  });
}

}  // namespace

// Each line of outputs is mixed from lines of inputs, and then along itself.
void resample(const Resampling& task) {
  const Resampling::Axis y = task.y;
  const Resampling::Axis x = task.x;
  const Frames from{task.in, y.in, x.in};
  const int64_t pixels = task.images * max(y.in * x.in, y.out * x.out);
  const Division division({pixels * ceil_div(task.channels, kLanes) * 8, task.images, y.out,
                           max(x.out, y.in * x.in / y.out), 1024, 1, task.channels,
                           from.has_planes() ? 16 : 256, 0, 4});
  const int64_t width = division.widest;
  int64_t most_sources = 0;
  for (int64_t line = 0; from.has_planes() && line + division.lines <= y.out; ++line) {
    most_sources = max(most_sources, length(sources_of(y, {line, line + division.lines})));
  }
  const Rooms<float> sources(division.shares, most_sources * x.in * width);
  const Rooms<float> halfway(division.shares, x.in * width);
  const BlockOutputs outputs({task.out, y.out, x.out}, division.shares, division.lines, width);
  for_each_share(division.shares, [&](int share) {
    float* const mixed = halfway[share];
    division.for_each_part(share, [&](int64_t /*group*/, Range channels) {
      const int64_t count = length(channels);
      division.for_each_block(share, [&](const ImageBlock& block, const ImageBlock& /*next*/) {
        for (int64_t i = block.images.begin; i < block.images.end; ++i) {
          const ImageBlock read{{i, i + 1}, sources_of(y, block.lines)};
          const Pixels in = from.has_planes() ? dense_pixels(sources[share], read, x.in, count)
                                              : from.in_place(read, channels.begin);
          if (from.has_planes()) from.copy_to(in, read, channels);
          const int64_t joined = in.pixel == count ? x.in : 1;
          outputs.write(share, {read.images, block.lines}, channels, [&](const Pixels& out) {
            for (int64_t line = block.lines.begin; line < block.lines.end; ++line) {
              for (int64_t j = 0; j < x.in; j += joined) {
                mix(y, line, in.data + j * in.pixel, read.lines.begin, in.line, joined * count,
                    mixed + j * count);
              }
              float* const to = out.data + (line - block.lines.begin) * out.line;
              for (int64_t j = 0; j < x.out; ++j)
                mix(x, j, mixed, 0, count, count, to + j * out.pixel);
            }
          });
        }
      });
    });
  });
}

}  // namespace FIRESTEEL_SIMD
