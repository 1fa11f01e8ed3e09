#include "firesteel/graph/model/scalar_functions.h"

#include <ATen/core/Tensor.h>

#include <cmath>
#include <functional>
#include <map>

#include "firesteel/core/refusal.h"

namespace firesteel::detail::graph {
namespace {

using Scalars = c10::ArrayRef<c10::IValue>;

int64_t whole(const c10::IValue& value) { return value.toScalar().toLong(); }
double real(const c10::IValue& value) { return value.toScalar().toDouble(); }
bool are_whole(Scalars x) { return !x[0].isDouble() && !x[1].isDouble(); }

[[noreturn]] void overflow() { refuse("a size does not fit 64 bits"); }

int64_t times(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) overflow();
  return product;
}

c10::IValue add_scalars(Scalars x) {
  if (!are_whole(x)) return real(x[0]) + real(x[1]);
  int64_t sum = 0;
  if (__builtin_add_overflow(whole(x[0]), whole(x[1]), &sum)) overflow();
  return sum;
}

c10::IValue multiply_scalars(Scalars x) {
  if (!are_whole(x)) return real(x[0]) * real(x[1]);
  return times(whole(x[0]), whole(x[1]));
}

c10::IValue negate_scalar(Scalars x) { return multiply_scalars({x[0], -1}); }
c10::IValue subtract_scalars(Scalars x) { return add_scalars({x[0], negate_scalar(x[1])}); }

c10::IValue floor_divide_scalars(Scalars x) {
  if (!is_true(x[1])) refuse("a size is divided by zero");
  if (!are_whole(x)) return std::floor(real(x[0]) / real(x[1]));
  const int64_t a = whole(x[0]);
  const int64_t b = whole(x[1]);
  if (b == -1) return times(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

c10::IValue scalar_remainder(Scalars x) {
  return subtract_scalars({x[0], multiply_scalars({floor_divide_scalars(x), x[1]})});
}

c10::IValue scalar_power(Scalars x) {
  if (!are_whole(x) || whole(x[1]) < 0) return std::pow(real(x[0]), real(x[1]));
  int64_t power = 1;
  int64_t base = whole(x[0]);
  for (int64_t exponent = whole(x[1]); exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) power = times(power, base);
    if (exponent > 1) base = times(base, base);
  }
  return power;
}

template <class Compare>
c10::IValue compare_scalars(Scalars x) {
  return are_whole(x) ? Compare()(whole(x[0]), whole(x[1])) : Compare()(real(x[0]), real(x[1]));
}

// A float among the two makes the result a float, as in `torch.sym_max`.
template <class Compare>
c10::IValue pick_scalar(Scalars x) {
  const c10::IValue& picked = compare_scalars<Compare>(x).toBool() ? x[0] : x[1];
  return are_whole(x) ? picked : c10::IValue(real(picked));
}

template <class Combine>
c10::IValue combine_bits(Scalars x) {
  const int64_t bits = Combine()(whole(x[0]), whole(x[1]));
  return x[0].isBool() && x[1].isBool() ? c10::IValue(bits != 0) : c10::IValue(bits);
}

template <double (*Round)(double)>
c10::IValue round_scalar(Scalars x) {
  if (!x[0].isDouble()) return whole(x[0]);
  const double rounded = Round(x[0].toDouble());
  if (!(std::abs(rounded) < 0x1p63)) overflow();
  return static_cast<int64_t>(rounded);
}

c10::IValue sum_scalars(Scalars x) {
  c10::IValue sum = 0;
  for (const c10::IValue& item : x[0].toListRef()) sum = add_scalars({sum, item});
  return sum;
}

using Gives = c10::IValue;

const std::map<std::pair<std::string_view, size_t>, ScalarFunction>& scalar_functions() {
  static const std::map<std::pair<std::string_view, size_t>, ScalarFunction> table = {
      {{"add", 2}, add_scalars},
      {{"sub", 2}, subtract_scalars},
      {{"mul", 2}, multiply_scalars},
      {{"floordiv", 2}, floor_divide_scalars},
      {{"mod", 2}, scalar_remainder},
      {{"pow", 2}, scalar_power},
      {{"neg", 1}, negate_scalar},
      {{"pos", 1}, [](Scalars x) { return x[0]; }},
      {{"abs", 1}, [](Scalars x) { return real(x[0]) < 0 ? negate_scalar(x) : x[0]; }},
      {{"truediv", 2}, [](Scalars x) -> Gives { return real(x[0]) / real(x[1]); }},
      {{"lshift", 2}, [](Scalars x) { return multiply_scalars({x[0], scalar_power({2, x[1]})}); }},
      {{"rshift", 2},
       [](Scalars x) { return floor_divide_scalars({x[0], scalar_power({2, x[1]})}); }},
      {{"eq", 2}, compare_scalars<std::equal_to<>>},
      {{"ne", 2}, compare_scalars<std::not_equal_to<>>},
      {{"lt", 2}, compare_scalars<std::less<>>},
      {{"le", 2}, compare_scalars<std::less_equal<>>},
      {{"gt", 2}, compare_scalars<std::greater<>>},
      {{"ge", 2}, compare_scalars<std::greater_equal<>>},
      {{"and_", 2}, combine_bits<std::bit_and<>>},
      {{"or_", 2}, combine_bits<std::bit_or<>>},
      {{"xor", 2}, combine_bits<std::bit_xor<>>},
      {{"max", 2}, pick_scalar<std::greater<>>},
      {{"min", 2}, pick_scalar<std::less<>>},
      {{"sum", 1}, sum_scalars},
      {{"trunc", 1}, round_scalar<::trunc>},
      {{"int", 1}, round_scalar<::trunc>},
      {{"floor", 1}, round_scalar<::floor>},
      {{"ceil", 1}, round_scalar<::ceil>},
      {{"round", 1}, round_scalar<::nearbyint>},
      {{"float", 1}, [](Scalars x) -> Gives { return real(x[0]); }},
      {{"sqrt", 1}, [](Scalars x) -> Gives { return std::sqrt(real(x[0])); }},
      {{"log2", 1}, [](Scalars x) -> Gives { return std::log2(real(x[0])); }},
      {{"not", 1}, [](Scalars x) -> Gives { return !is_true(x[0]); }},
      {{"ite", 3}, [](Scalars x) { return is_true(x[0]) ? x[1] : x[2]; }},
      {{"size", 2}, [](Scalars x) -> Gives { return x[0].toTensor().size(whole(x[1])); }},
      {{"stride", 2}, [](Scalars x) -> Gives { return x[0].toTensor().stride(whole(x[1])); }},
      {{"numel", 1}, [](Scalars x) -> Gives { return x[0].toTensor().numel(); }},
      {{"storage_offset", 1}, [](Scalars x) -> Gives { return x[0].toTensor().storage_offset(); }},
  };
  return table;
}

}  // namespace

ScalarFunction find_scalar_function(std::string_view name, size_t count) {
  if (name.starts_with('_')) name.remove_prefix(1);
  if (name.starts_with("sym_")) name.remove_prefix(4);
  const auto found = scalar_functions().find({name, count});
  return found == scalar_functions().end() ? nullptr : found->second;
}

bool is_true(const c10::IValue& value) {
  return value.isTensor() ? value.toTensor().is_nonzero() : value.toScalar().toBool();
}

}  // namespace firesteel::detail::graph
