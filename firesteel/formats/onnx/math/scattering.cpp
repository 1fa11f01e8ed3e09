#include "firesteel/formats/onnx/math/scattering.h"

#include "firesteel/formats/onnx/math/functions.h"
#include "firesteel/formats/onnx/math/reducing.h"

namespace firesteel::detail::onnx::math {

Wire scatter(const Wire& x, int64_t dim, const Wire& index, const Wire& updates,
             const Scattering& how) {
  const auto write = [&](const Wire& target, const Wire& values, const char* reduction) {
    return op("ScatterElements", {target, index, cast(values, target.dtype())},
              {{"axis", x.axis(dim)}, {"reduction", reduction}});
  };
  if (how.reduction.empty()) return write(x, updates, "none");

  const Wire given = widen(cast(updates, x.dtype()));
  const auto each = [&](int number) { return full(shape_of(index), number, given.dtype()); };
  const auto start = [&](const Wire& neutral) {
    return how.includes_self ? widen(x) : write(widen(x), neutral, "none");
  };
  if (how.reduction == "sum") return write(start(each(0)), given, "add");
  if (how.reduction == "prod") return write(start(each(1)), given, "mul");
  if (how.reduction == "mean") {
    const Wire total = write(start(each(0)), given, "add");
    const Wire own = full(shape_of(x), how.includes_self, given.dtype());
    const Wire count = maximum(write(own, each(1), "add"), 1);
    return x.is_floating() ? total / count : floor_divide(widen(cast(total, x.dtype())), count);
  }
  Wire found = write(start(given), given, how.reduction == "amax" ? "max" : "min");
  if (!x.is_floating()) return found;
  // ONNX Runtime's "max" and "min" lose NaN.
  const Wire nans = write(widen(is_nan(start(given))), is_nan(given), "max");
  return where(cast(nans, at::kBool), kNan, found);
}

Wire scatter_slices(const Wire& x, int64_t dim, const Wire& index, const Wire& updates,
                    const Scattering& how) {
  const int64_t axis = x.axis(dim);
  const auto shape_with = [&](const Wire& middle) {
    return int_list({shape_of(x, 0, axis), middle, shape_of(x, axis + 1, x.rank())});
  };
  const Wire places = flatten(index);
  const Wire shape = shape_with(shape_of(places));
  const Wire values = index.rank() == 1 || updates.rank() == 0
                          ? expand(updates, shape)
                          : reshape(expand(updates, shape_with(shape_of(index))), shape);
  return scatter(x, axis, expand(unsqueeze(places, other_dims(x, axis)), shape), values, how);
}

}  // namespace firesteel::detail::onnx::math
