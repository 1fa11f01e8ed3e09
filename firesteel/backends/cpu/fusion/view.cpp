#include "firesteel/backends/cpu/fusion/view.h"

#include <c10/util/strides.h>

#include <algorithm>

#include "firesteel/graph/graph.h"

namespace firesteel::detail::cpu {
namespace {

struct PairedAxis {
  int64_t size;
  int64_t stride;
  int64_t other_stride;
};

// By `view`'s strides, the smallest first, with neighbours joined where both views allow it.
c10::SmallVector<PairedAxis, 6> paired_axes(const View& view, const View& other) {
  c10::SmallVector<PairedAxis, 6> axes;
  for (int64_t i = 0; i < view.rank(); ++i) {
    if (view.sizes[i] > 1) axes.push_back({view.sizes[i], view.strides[i], other.strides[i]});
  }
  std::ranges::sort(axes, {}, &PairedAxis::stride);
  c10::SmallVector<PairedAxis, 6> joined;
  for (const PairedAxis& axis : axes) {
    if (!joined.empty() && axis.stride == joined.back().size * joined.back().stride &&
        axis.other_stride == joined.back().size * joined.back().other_stride) {
      joined.back().size *= axis.size;
    } else {
      joined.push_back(axis);
    }
  }
  return joined;
}

int64_t last_offset(const View& view) {
  int64_t last = view.offset;
  for (int64_t i = 0; i < view.rank(); ++i) last += (view.sizes[i] - 1) * view.strides[i];
  return last;
}

}  // namespace

View::View(const at::Tensor& tensor)
    : base(tensor),
      offset(tensor.storage_offset()),
      sizes(tensor.sizes()),
      strides(tensor.strides()) {}

View View::temporary(c10::IntArrayRef sizes) {
  const graph::TensorType type{at::kFloat, c10::DimVector(sizes), c10::contiguous_strides(sizes)};
  return type.over(new_stand_in(c10::multiply_integers(sizes) * sizeof(float)));
}

bool View::is_whole() const {
  for (int64_t i = 0; i < rank(); ++i) {
    if (sizes[i] > 1 && strides[i] == 0) return false;
  }
  return true;
}

at::Tensor View::tensor() const {
  return graph::TensorType{base.scalar_type(), sizes, strides, offset}.over(base.storage());
}

View View::expanded(c10::IntArrayRef to) const {
  View view = *this;
  view.strides.insert(view.strides.begin(), to.size() - sizes.size(), 0);
  for (int64_t i = 1; i <= rank(); ++i) {
    if (sizes.end()[-i] == 1) view.strides.end()[-i] = 0;
  }
  view.sizes.assign(to.begin(), to.end());
  return view;
}

View View::narrowed(int64_t axis, int64_t first, int64_t size, int64_t step) const {
  View view = *this;
  view.offset += first * strides[axis];
  view.sizes[axis] = size;
  if (size > 1) view.strides[axis] *= step;
  return view;
}

View View::split(int64_t axis, c10::IntArrayRef parts) const {
  View view = *this;
  c10::DimVector inner = c10::contiguous_strides(parts);
  for (int64_t& stride : inner) stride *= strides[axis];
  view.sizes.insert(view.sizes.erase(view.sizes.begin() + axis), parts.begin(), parts.end());
  view.strides.insert(view.strides.erase(view.strides.begin() + axis), inner.begin(), inner.end());
  return view;
}

View View::unsqueezed(int64_t axis) const {
  View view = *this;
  view.sizes.insert(view.sizes.begin() + axis, 1);
  view.strides.insert(view.strides.begin() + axis, 0);
  return view;
}

View View::reshaped(c10::IntArrayRef to) const {
  View view = *this;
  view.sizes.assign(to.begin(), to.end());
  view.strides = c10::contiguous_strides(to);
  return view;
}

bool View::operator==(const View& other) const {
  return buffer() == other.buffer() && is_bool() == other.is_bool() && offset == other.offset &&
         sizes == other.sizes && strides == other.strides;
}

bool are_apart(const View& a, const View& b) {
  if (a.buffer() != b.buffer()) return true;
  if (a.is_bool() != b.is_bool()) return false;
  if (last_offset(a) < b.offset || last_offset(b) < a.offset) return true;
  if (a.sizes != b.sizes || a.strides != b.strides) return false;
  // Two bands of columns of one matrix: each repeats with a period, and lies in the other's gaps.
  const auto axes = paired_axes(a, b);
  int64_t span = 1;
  for (const auto* axis = axes.begin(); axis != axes.end(); ++axis) {
    if (const int64_t period = axis->stride; period > 0) {
      const int64_t shift = std::abs(a.offset - b.offset) % period;
      const auto keeps_period = [&](const PairedAxis& outer) { return outer.stride % period == 0; };
      if (span <= shift && shift <= period - span && std::all_of(axis, axes.end(), keeps_period)) {
        return true;
      }
    }
    span += (axis->size - 1) * axis->stride;
  }
  return false;
}

std::optional<View> source_of(const View& read, const View& written, const View& source) {
  if (read.is_bool() != written.is_bool() || read.offset < written.offset) return std::nullopt;
  const auto axes = paired_axes(written, source);
  // For each of those axes, the last index that `read` reaches.
  c10::DimVector reach(axes.size(), 0);
  // A distance in `written`'s buffer as one in `source`'s, if it is taken so many times.
  const auto translate = [&](int64_t distance, int64_t times) -> std::optional<int64_t> {
    int64_t translated = 0;
    for (size_t i = axes.size(); i-- > 0;) {
      const int64_t steps = distance / axes[i].stride;
      distance -= steps * axes[i].stride;
      translated += steps * axes[i].other_stride;
      reach[i] += steps * times;
      if (reach[i] >= axes[i].size) return std::nullopt;
    }
    return distance == 0 ? std::optional(translated) : std::nullopt;
  };
  View view = source;
  view.sizes = read.sizes;
  view.strides.assign(read.sizes.size(), 0);
  const auto offset = translate(read.offset - written.offset, 1);
  if (!offset) return std::nullopt;
  view.offset += *offset;
  for (int64_t i = 0; i < read.rank(); ++i) {
    const auto stride = read.sizes[i] > 1 ? translate(read.strides[i], read.sizes[i] - 1) : 0;
    if (!stride) return std::nullopt;
    view.strides[i] = *stride;
  }
  return view;
}

}  // namespace firesteel::detail::cpu
