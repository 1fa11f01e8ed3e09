#include "firesteel/backends/cpu/fusion/sketch.h"

#include <ATen/ExpandUtils.h>

#include <algorithm>

namespace firesteel::detail::cpu {
namespace {

bool is_plain(const View& view) {
  const at::Tensor& tensor = view.base;
  return (tensor.scalar_type() == at::kFloat || view.is_bool()) && tensor.is_cpu() &&
         !tensor.is_neg() && !tensor._is_zerotensor() && view.numel() > 0;
}

// The one axis that a fold runs along, if it is short and the result large. Adding its slices then
// needs no totals, which would be nearly as large as the input.
std::optional<int64_t> short_axis(const View& out, c10::IntArrayRef sizes) {
  const int64_t count = c10::multiply_integers(sizes) / std::max<int64_t>(out.numel(), 1);
  if (count > 8 || out.numel() < 256) return std::nullopt;
  const View spread = out.expanded(sizes);
  for (int64_t i = 0; i < spread.rank(); ++i) {
    if (sizes[i] == count && spread.strides[i] == 0) return i;
  }
  return std::nullopt;
}

}  // namespace

c10::DimVector sizes_of(const Term& term) {
  c10::DimVector sizes;
  term.for_each_view(
      [&](const View& view) { sizes = at::infer_size_dimvector(sizes, view.sizes); });
  return sizes;
}

void Sketch::assign(const View& out, const Term& value) {
  assignments_.push_back({out.sizes, out, value});
}

void Sketch::fold(Fold fold, const View& out, const Term& value, double scale) {
  using namespace terms;
  const c10::DimVector sizes = at::infer_size_dimvector(out.sizes, sizes_of(value));
  if (c10::multiply_integers(sizes) == out.numel()) {
    return assign(out.expanded(sizes), value * scale);
  }
  const auto axis = value->view && fold == Fold::sum ? short_axis(out, sizes) : std::nullopt;
  if (!axis) return assignments_.push_back({sizes, out, value, fold, scale});
  const View all = value->view->expanded(sizes);
  Term total = all.narrowed(*axis, 0, 1);
  for (int64_t i = 1; i < sizes[*axis]; ++i) total = total + all.narrowed(*axis, i, 1);
  assign(out.expanded(sizes).narrowed(*axis, 0, 1), total * scale);
}

View Sketch::stored(const Term& value) {
  View out = View::temporary(sizes_of(value));
  assign(out, value);
  return out;
}

View Sketch::summed(c10::IntArrayRef sizes, const Term& value, double scale) {
  View out = View::temporary(sizes);
  sum(out, value, scale);
  return out;
}

bool Sketch::is_fusable() const {
  return std::ranges::all_of(assignments_, [](const Assignment& it) {
    bool fits = is_plain(it.out) && it.out.is_whole() && it.sizes.size() <= kLoopAxes &&
                (it.fold == Fold::none || !it.out.is_bool());
    it.value.for_each_view([&](const View& view) {
      fits = fits && is_plain(view) && at::is_expandable_to(view.sizes, it.sizes);
      if (!fits || view.buffer() != it.out.buffer()) return;
      const View read = view.expanded(it.sizes);
      const View written = it.out.expanded(it.sizes);
      fits = it.fold == Fold::none && (read == written || are_apart(read, written));
    });
    return fits;
  });
}

}  // namespace firesteel::detail::cpu
