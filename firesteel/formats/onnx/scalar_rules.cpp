#include "firesteel/formats/onnx/scalar_rules.h"

#include <algorithm>
#include <map>
#include <numbers>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/onnx/builder/operations.h"

namespace firesteel::detail::onnx {
namespace {

using Numbers = const Wires&;
using ScalarRule = Wire (*)(Numbers);

Wire as_real(const Wire& x) { return cast(x, at::kDouble); }

// An argument as an int, or as a float if any of them is one.
Wire alike(Numbers x, size_t index) {
  return cast(x[index], std::ranges::any_of(x, &Wire::is_floating) ? at::kDouble : at::kLong);
}

template <Wire (*Combine)(const WireOrNumber&, const WireOrNumber&)>
Wire on_alike(Numbers x) {
  return Combine(alike(x, 0), alike(x, 1));
}

Wire floor_quotient(Numbers x) {
  if (!alike(x, 0).is_floating()) return on_alike<floor_divide>(x);
  return op("Floor", {as_real(x[0]) / as_real(x[1])});
}

Wire python_remainder(Numbers x) {
  if (!alike(x, 0).is_floating()) return on_alike<modulo>(x);
  return as_real(x[0]) - floor_quotient(x) * as_real(x[1]);
}

// As a float, which an int to a negative power is too.
Wire python_power(Numbers x) { return op("Pow", {as_real(x[0]), as_real(x[1])}); }
Wire power_of_two(const Wire& x) { return cast(python_power({integer(2), x}), at::kLong); }

// Exact for powers of two, where rounding the result up or down must not change it.
Wire binary_logarithm(Numbers x) {
  const Wire near = op("Log", {as_real(x[0])}) / std::numbers::ln2;
  const Wire whole = op("Round", {near});
  return where(equal(python_power({integer(2), whole}), as_real(x[0])), whole, near);
}

Wire rounded_by(const char* type, const Wire& x) {
  return cast(x.is_floating() ? op(type, {x}) : x, at::kLong);
}

Wire combined_bits(const std::string& type, Numbers x) {
  if (x[0].dtype() == at::kBool && x[1].dtype() == at::kBool) return op(type, {x[0], x[1]});
  return op("Bitwise" + type, {alike(x, 0), alike(x, 1)});
}

Wire sum_of_numbers(Numbers x) {
  Wire sum = integer(0);
  for (const Wire& item : x) sum = on_alike<operator+ >({item, sum});
  return sum;
}

Wire size_at(Numbers x) {
  const std::optional<c10::Scalar> dim = x[1].number();
  return dim ? size_of(x[0], dim->toLong()) : select(shape_of(x[0]), 0, x[1]);
}

struct NamedScalarRule {
  std::string_view name;
  size_t count;
  ScalarRule rule;
};

std::map<graph::ScalarFunction, ScalarRule> make_scalar_rules() {
  const std::initializer_list<NamedScalarRule> all = {
      {"add", 2, on_alike<operator+ >},
      {"sub", 2, on_alike<operator- >},
      {"mul", 2, on_alike<operator*>},
      {"floordiv", 2, floor_quotient},
      {"mod", 2, python_remainder},
      {"pow", 2, python_power},
      {"neg", 1, [](Numbers x) { return -alike(x, 0); }},
      {"pos", 1, [](Numbers x) { return x[0]; }},
      {"abs", 1, [](Numbers x) { return op("Abs", {alike(x, 0)}); }},
      {"truediv", 2, [](Numbers x) { return as_real(x[0]) / as_real(x[1]); }},
      {"lshift", 2, [](Numbers x) { return alike(x, 0) * power_of_two(x[1]); }},
      {"rshift", 2, [](Numbers x) { return floor_divide(alike(x, 0), power_of_two(x[1])); }},
      {"eq", 2, on_alike<equal>},
      {"ne", 2, [](Numbers x) { return logical_not(on_alike<equal>(x)); }},
      {"lt", 2, on_alike<less>},
      {"le", 2, on_alike<less_equal>},
      {"gt", 2, on_alike<greater>},
      {"ge", 2, on_alike<greater_equal>},
      {"and_", 2, [](Numbers x) { return combined_bits("And", x); }},
      {"or_", 2, [](Numbers x) { return combined_bits("Or", x); }},
      {"xor", 2, [](Numbers x) { return combined_bits("Xor", x); }},
      {"max", 2, on_alike<maximum>},
      {"min", 2, on_alike<minimum>},
      {"sum", 1, sum_of_numbers},
      {"trunc", 1, [](Numbers x) { return cast(x[0], at::kLong); }},
      {"floor", 1, [](Numbers x) { return rounded_by("Floor", x[0]); }},
      {"ceil", 1, [](Numbers x) { return rounded_by("Ceil", x[0]); }},
      {"round", 1, [](Numbers x) { return rounded_by("Round", x[0]); }},
      {"float", 1, [](Numbers x) { return as_real(x[0]); }},
      {"sqrt", 1, [](Numbers x) { return op("Sqrt", {as_real(x[0])}); }},
      {"log2", 1, binary_logarithm},
      {"not", 1, [](Numbers x) { return logical_not(truth_of(x[0])); }},
      {"ite", 3, [](Numbers x) { return where(truth_of(x[0]), x[1], cast(x[2], x[1].dtype())); }},
      {"size", 2, size_at},
      {"numel", 1, [](Numbers x) { return numel_of(x[0]); }},
  };
  std::map<graph::ScalarFunction, ScalarRule> rules;
  for (const auto& [name, count, rule] : all)
    rules[graph::find_scalar_function(name, count)] = rule;
  return rules;
}

}  // namespace

Wire compute_scalar(graph::ScalarFunction function, const Wires& arguments) {
  static const std::map<graph::ScalarFunction, ScalarRule> rules = make_scalar_rules();
  const auto found = rules.find(function);
  if (found == rules.end()) refuse("it reads how a tensor lies in memory, which ONNX does not say");
  return found->second(arguments);
}

Wire truth_of(const Wire& x) { return cast(reshape(x, integers({})), at::kBool); }

}  // namespace firesteel::detail::onnx
