#include "firesteel/checkpoint/modules/narrowing.h"

#include <ATen/ATen.h>
#include <ATen/Dispatch_v2.h>

#include <cmath>
#include <limits>

namespace firesteel::detail {
namespace {

// Both ends belong to it.
struct NumberRange {
  double lowest = 0;
  double highest = 0;
};

template <class T>
NumberRange range_of() {
  using Limits = std::numeric_limits<T>;
  const auto highest = static_cast<double>(Limits::max());
  if constexpr (Limits::is_integer) {
    // The largest 64-bit integers round up as doubles, to a number that the type cannot hold.
    return {static_cast<double>(Limits::lowest()),
            Limits::digits > 53 ? std::nextafter(highest, 0) : highest};
  } else {
    // A little more than the largest number still rounds to it.
    const double slack = 1 + static_cast<double>(Limits::epsilon()) / 4;
    return {static_cast<double>(Limits::lowest()) * slack, highest * slack};
  }
}

NumberRange range_of(at::ScalarType type) {
  return AT_DISPATCH_V2(c10::toRealValueType(type), "load_state_dict",
                        AT_WRAP([] { return range_of<scalar_t>(); }), AT_EXPAND(AT_ALL_TYPES),
                        AT_EXPAND(AT_FLOAT8_TYPES), AT_EXPAND(AT_BAREBONES_UNSIGNED_TYPES),
                        at::kBool, at::kHalf, at::kBFloat16);
}

at::Tensor stored_numbers(const at::Tensor& tensor) {
  const at::Tensor values = tensor.layout() == at::kStrided ? tensor
                            : tensor.is_sparse()            ? tensor._values()
                                                            : tensor.values();
  return values.is_complex() ? at::view_as_real(values.resolve_conj()) : values;
}

}  // namespace

std::optional<double> number_out_of_range(const at::Tensor& source, at::ScalarType type) {
  if (source.scalar_type() == type || source.numel() == 0) return {};
  const NumberRange from = range_of(source.scalar_type());
  const NumberRange to = range_of(type);
  if (to.lowest <= from.lowest && from.highest <= to.highest) return {};
  constexpr int64_t kAtOnce = 1 << 16;
  const at::Tensor numbers = stored_numbers(source.detach().cpu()).flatten();
  for (int64_t start = 0; start < numbers.numel(); start += kAtOnce) {
    const at::Tensor part = numbers.slice(0, start, start + kAtOnce);
    // The usual case needs no copy.
    const bool as_it_is = part.scalar_type() == at::kFloat || part.scalar_type() == at::kBFloat16;
    auto ends = at::aminmax(as_it_is ? part : part.to(at::kDouble));
    const auto low = [&] { return std::get<0>(ends).item<double>(); };
    const auto high = [&] { return std::get<1>(ends).item<double>(); };
    if (!std::isfinite(low()) || !std::isfinite(high())) {
      const double inside = to.highest / 2;
      ends = at::aminmax(part.to(at::kDouble).nan_to_num(inside, inside, inside));
    }
    if (low() < to.lowest) return low();
    if (high() > to.highest) return high();
  }
  return {};
}

}  // namespace firesteel::detail
