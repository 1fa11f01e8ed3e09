#include <algorithm>
#include <cmath>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/jinja/builtins.h"

namespace firesteel::detail::jinja {
namespace {

[[noreturn]] void refuse_operands(std::string_view sign, const Datum& a, const Datum& b) {
  refuse("cannot apply ", in_quotes(sign), " to ", a.description(), " and ", b.description());
}

Datum arithmetic(std::string_view sign, const Datum& a, const Datum& b) {
  if ((sign == "/" || sign == "//" || sign == "%") && b.number() == 0) refuse("a division by zero");
  if (sign == "/") return Datum::of_real(a.number() / b.number());
  if (!a.is_whole() || !b.is_whole()) {
    if (sign == "+") return Datum::of_real(a.number() + b.number());
    if (sign == "-") return Datum::of_real(a.number() - b.number());
    if (sign == "*") return Datum::of_real(a.number() * b.number());
    refuse("Firesteel lacks ", in_quotes(sign), " for floats");
  }
  int64_t result = 0;
  bool overflows = false;
  if (sign == "+") {
    overflows = __builtin_add_overflow(a.whole, b.whole, &result);
  } else if (sign == "-") {
    overflows = __builtin_sub_overflow(a.whole, b.whole, &result);
  } else if (sign == "*") {
    overflows = __builtin_mul_overflow(a.whole, b.whole, &result);
  } else if (sign == "**") {
    refuse("Firesteel lacks the operator '**'");
  } else if (a.whole == INT64_MIN) {
    overflows = true;
  } else {  // Python rounds down, and not towards 0.
    const int64_t rest = a.whole % b.whole;
    const int64_t down = rest != 0 && (rest < 0) != (b.whole < 0) ? 1 : 0;
    result = sign == "%" ? rest + down * b.whole : a.whole / b.whole - down;
  }
  if (overflows) refuse("an integer does not fit in 64 bits");
  return Datum::of_int(result);
}

Datum ordered(std::string_view sign, const Datum& a, const Datum& b) {
  const bool are_texts = a.is(Datum::Type::string) && b.is(Datum::Type::string);
  if (!are_texts && !(a.is_number() && b.is_number())) refuse_operands(sign, a, b);
  const std::partial_ordering order =
      are_texts ? std::partial_ordering(a.text() <=> b.text()) : a.number() <=> b.number();
  return Datum::of_bool((sign[0] == '<' ? std::is_lt(order) : std::is_gt(order)) ||
                        (sign.size() == 2 && std::is_eq(order)));
}

bool holds(const Datum& container, const Datum& part, Fuel& fuel) {
  if (container.is(Datum::Type::string)) {
    fuel.spend(container.weight, 1 + part.weight / 64);
    return container.text().find(part.text()) != std::string::npos;
  }
  const Datum::Items items = elements_of(container, fuel);
  return std::ranges::any_of(items, [&](const Datum& item) {
    fuel.spend(std::min(item.weight, part.weight));
    return are_equal(item, part);
  });
}

}  // namespace

Datum binary_operation(std::string_view sign, const Datum& a, const Datum& b, Fuel& fuel) {
  using enum Datum::Type;
  if (sign == "in") return Datum::of_bool(holds(b, a, fuel));
  if (sign == "==" || sign == "!=" || sign[0] == '<' || sign[0] == '>') {
    fuel.spend(std::min(a.weight, b.weight));
    if (sign[0] == '<' || sign[0] == '>') return ordered(sign, a, b);
    return Datum::of_bool(are_equal(a, b) == (sign == "=="));
  }
  if (sign == "+" && a.is(list) && b.is(list)) {
    Datum::Items items = elements_of(a, fuel);
    std::ranges::move(elements_of(b, fuel), std::back_inserter(items));
    return Datum::of_items(std::move(items));
  }
  fuel.spend(a.weight + b.weight);
  if (sign == "~") return Datum::of_text(printed(a) + printed(b));
  if (a.is_number() && b.is_number()) return arithmetic(sign, a, b);
  if (sign == "+" && a.is(string) && b.is(string)) return Datum::of_text(a.text() + b.text());
  if (sign == "*" && a.is(string) && b.is_whole()) {
    fuel.spend(b.whole, a.weight);
    std::string repeated;
    for (int64_t i = 0; i < b.whole; ++i) repeated += a.text();
    return Datum::of_text(std::move(repeated));
  }
  if (sign == "%" && a.is(string)) refuse("Firesteel lacks '%' for strings");
  refuse_operands(sign, a, b);
}

Datum::Items elements_of(const Datum& object, Fuel& fuel) {
  const bool is_text = object.is(Datum::Type::string);
  fuel.spend(is_text ? object.weight : object.length(), Fuel::kItem);
  return object.elements();
}

Datum item_of(const Datum& object, const Datum& key, Fuel& fuel) {
  using enum Datum::Type;
  if (object.is(undefined)) refuse("cannot read a part of ", object.description());
  if ((object.is(list) || object.is(string)) && key.is_whole()) {
    if (object.is(string)) fuel.spend(object.weight);
    const int64_t length = object.length();
    const int64_t index = key.whole < 0 ? key.whole + length : key.whole;
    if (index < 0 || index >= length) return Datum::missing(concat("item ", key.whole));
    if (object.is(list)) return object.body->items[index];
    return slice_of(object, Datum::of_int(index), Datum::of_int(index + 1), Datum::none(), fuel);
  }
  fuel.spend(key.weight, object.body ? 1 + std::ssize(object.body->items) : 1);
  const Datum* found = object.find(key);
  return found != nullptr ? *found : Datum::missing(printed(key));
}

Datum slice_of(const Datum& object, const Datum& start, const Datum& stop, const Datum& step,
               Fuel& fuel) {
  using enum Datum::Type;
  if (!object.is(list) && !object.is(string)) refuse("cannot slice ", object.description());
  if (object.is(string)) fuel.spend(object.weight, 4);
  const int64_t length = object.length();
  const int64_t stride = step.is(none) ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) refuse("a slice has a step of 0");
  const int64_t least = stride > 0 ? 0 : -1;
  const auto place = [&](const Datum& bound, bool is_low) {
    if (bound.is(none)) return is_low ? least : least + length;
    const int64_t index = bound.integer();
    return std::clamp(index < 0 ? index + length : index, least, least + length);
  };
  std::vector<size_t> starts;  // Of a string's characters.
  const std::string& whole = object.body->text;
  for (size_t i = 0; i <= whole.size(); ++i) {
    if ((whole[i] & 0xc0) != 0x80) starts.push_back(i);
  }
  std::string text;
  Datum::Items items;
  const int64_t end = place(stop, stride < 0);
  for (int64_t i = place(start, stride > 0); stride > 0 ? i < end : i > end; i += stride) {
    if (object.is(string)) text.append(whole, starts[i], starts[i + 1] - starts[i]);
    if (object.is(list)) items.push_back(object.body->items[i]);
  }
  fuel.spend(std::ssize(items), Fuel::kItem);
  return object.is(list) ? Datum::of_items(std::move(items)) : Datum::of_text(std::move(text));
}

}  // namespace firesteel::detail::jinja
