#include <algorithm>
#include <cmath>
#include <optional>

#include "firesteel/core/refusal.h"
#include "firesteel/core/text.h"
#include "firesteel/formats/jinja/builtins.h"
#include "firesteel/io/number_text.h"

namespace firesteel::detail::jinja {
namespace {

CallArguments arguments_from(const CallArguments& given, size_t first) {
  CallArguments rest = given;
  const auto begin = rest.by_position.begin();
  rest.by_position.erase(
      begin, begin + std::min<int64_t>(std::ssize(given.by_position), static_cast<int64_t>(first)));
  return rest;
}

/// `path` may have dots, as in "function.name".
Datum attribute_of(Datum object, const Datum& path, Fuel& fuel) {
  if (!path.is(Datum::Type::string)) return item_of(object, path, fuel);
  for (const Datum& key : call_method("split", path, {{Datum::of_text(".")}}, fuel).elements()) {
    const std::optional<int64_t> index = parse_number<int64_t>(key.text());
    object = item_of(object, index ? Datum::of_int(*index) : key, fuel);
  }
  return object;
}

Datum selected(std::string_view name, const Datum& value, const CallArguments& given, Fuel& fuel) {
  const size_t test = name.ends_with("attr") ? 1 : 0;
  const CallArguments rest = arguments_from(given, test + 1);
  Datum::Items kept;
  for (const Datum& item : value.truth() ? elements_of(value, fuel) : Datum::Items()) {
    const Datum part = test == 1 ? attribute_of(item, given.get(0, ""), fuel) : item;
    const bool passes = given.by_position.size() > test
                            ? apply_test(given.get(test, "").text(), part, rest, fuel)
                            : part.truth();
    if (passes == name.starts_with("select")) kept.push_back(item);
  }
  return Datum::of_items(std::move(kept));
}

Datum mapped(const Datum& value, const CallArguments& given, Fuel& fuel) {
  Datum::Items items = value.truth() ? elements_of(value, fuel) : Datum::Items();
  if (given.by_position.empty()) {
    given.allow("map", {"attribute", "default"});
    for (Datum& item : items) {
      item = attribute_of(item, given.get(0, "attribute"), fuel);
      if (item.is(Datum::Type::undefined)) item = given.get(1, "default", item);
    }
    return Datum::of_items(std::move(items));
  }
  const Datum filter = given.get(0, "");
  if (filter.text() == "map") refuse("Firesteel lacks a 'map' of a 'map'");
  const CallArguments rest = arguments_from(given, 1);
  for (Datum& item : items) item = apply_filter(filter.text(), item, rest, fuel);
  return Datum::of_items(std::move(items));
}

Datum as_number(const Datum& value, bool is_whole, const CallArguments& given) {
  if (is_whole && value.is_whole()) return Datum::of_int(value.whole);
  std::optional<double> number;
  if (value.is_number()) number = value.number();
  if (value.is(Datum::Type::string)) {
    number = parse_number<double>(stripped(value.text(), true, true));
  }
  if (!number) return given.get(0, "default", is_whole ? Datum::of_int(0) : Datum::of_real(0));
  if (!is_whole) return Datum::of_real(*number);
  if (!(std::abs(*number) < 9e15)) refuse("a number is too large for 'int'");
  return Datum::of_int(static_cast<int64_t>(*number));
}

// Unlike Python's method, it begins a word only after white space, a hyphen or a bracket.
Datum titled(const std::string& text, Fuel& fuel) {
  fuel.spend(std::ssize(text), 2 * Fuel::kItem);
  std::string out;
  bool begins = true;
  for (const Datum& letter : Datum::of_text(text).elements()) {
    out += call_method(begins ? "upper" : "lower", letter, {}, fuel).text();
    begins = stripped(letter.text(), true, false).empty() ||
             std::string_view("-({[<").find(letter.text()) != std::string_view::npos;
  }
  return Datum::of_text(std::move(out));
}

std::optional<Datum> text_filter(std::string_view name, const Datum& value,
                                 const CallArguments& given, Fuel& fuel) {
  if (name == "tojson") return Datum::of_text(printed_as_json(value, given, fuel));
  if (name == "string" || name == "safe" || name == "title") {
    given.allow(name, {});
    return name == "title" ? titled(printed(value), fuel) : Datum::of_text(printed(value));
  }
  if (name == "trim" || name == "lower" || name == "upper" || name == "capitalize" ||
      name == "replace") {
    return call_method(name == "trim" ? "strip" : name, Datum::of_text(printed(value)), given,
                       fuel);
  }
  if (name == "int" || name == "float") {
    given.allow(name, {"default"});
    return as_number(value, name == "int", given);
  }
  if (name != "join") return std::nullopt;
  given.allow(name, {"d", "attribute"});
  const Datum attribute = given.get(1, "attribute");
  Datum::Items parts = elements_of(value, fuel);
  for (Datum& part : parts) {
    part = Datum::of_text(printed(attribute.truth() ? attribute_of(part, attribute, fuel) : part));
  }
  return call_method("join", Datum::of_text(printed(given.get(0, "d"))),
                     {{Datum::of_items(std::move(parts))}}, fuel);
}

std::optional<Datum> list_filter(std::string_view name, const Datum& value,
                                 const CallArguments& given, Fuel& fuel) {
  if (name == "select" || name == "reject" || name == "selectattr" || name == "rejectattr") {
    return selected(name, value, given, fuel);
  }
  if (name == "map") return mapped(value, given, fuel);
  if (name == "items" || name == "dictsort") {
    if (name == "items" && value.is(Datum::Type::undefined)) return Datum::of_items({});
    given.allow(name, {});
    Datum::Items pairs = call_method("items", value, {}, fuel).elements();
    if (name == "dictsort") {
      std::ranges::stable_sort(
          pairs, {}, [](const Datum& pair) { return lower_case(pair.body->items[0].text()); });
    }
    return Datum::of_items(std::move(pairs));
  }
  if (name != "list" && name != "first" && name != "last" && name != "reverse") return std::nullopt;
  given.allow(name, {});
  const bool keeps_text = name == "reverse" && value.is(Datum::Type::string);
  const Datum all = keeps_text ? value : Datum::of_items(elements_of(value, fuel));
  if (name == "reverse")
    return slice_of(all, Datum::none(), Datum::none(), Datum::of_int(-1), fuel);
  return name == "list" ? all : item_of(all, Datum::of_int(name == "first" ? 0 : -1), fuel);
}

}  // namespace

Datum apply_filter(std::string_view name, const Datum& value, const CallArguments& arguments,
                   Fuel& fuel) {
  if (name == "default" || name == "d") {
    arguments.allow(name, {"default_value", "boolean"});
    const bool is_missing =
        value.is(Datum::Type::undefined) || (arguments.get(1, "boolean").truth() && !value.truth());
    return is_missing ? arguments.get(0, "default_value", Datum::of_text("")) : value;
  }
  if (name == "length" || name == "count") {
    arguments.allow(name, {});
    if (value.is(Datum::Type::string)) fuel.spend(value.weight);
    return Datum::of_int(value.length());
  }
  if (value.is(Datum::Type::dict)) fuel.spend(value.weight);
  if (std::optional<Datum> result = list_filter(name, value, arguments, fuel)) return *result;
  fuel.spend(value.weight);
  if (std::optional<Datum> result = text_filter(name, value, arguments, fuel)) {
    fuel.spend(result->weight);
    return *result;
  }
  refuse("Firesteel lacks the filter ", in_quotes(name));
}

bool apply_test(std::string_view name, const Datum& value, const CallArguments& arguments,
                Fuel& fuel) {
  using enum Datum::Type;
  for (const auto& [test, type] : {std::pair{"undefined", undefined},
                                   {"none", none},
                                   {"boolean", boolean},
                                   {"integer", integer},
                                   {"float", real},
                                   {"string", string},
                                   {"mapping", dict}}) {
    if (name == test) return value.is(type);
  }
  if (name == "defined") return !value.is(undefined);
  if (name == "number") return value.is_number();
  if (name == "true" || name == "false")
    return value.is(boolean) && value.truth() == (name == "true");
  if (name == "iterable" || name == "sequence") {
    return value.is(undefined) || value.is(string) || value.is(list) || value.is(dict);
  }
  if (name == "odd" || name == "even") return (value.integer() % 2 != 0) == (name == "odd");
  for (const auto& [test, sign] : {std::pair{"equalto", "=="},
                                   {"eq", "=="},
                                   {"ne", "!="},
                                   {"lt", "<"},
                                   {"le", "<="},
                                   {"gt", ">"},
                                   {"ge", ">="},
                                   {"in", "in"}}) {
    if (name == test || name == sign) {
      return binary_operation(sign, value, arguments.get(0, ""), fuel).truth();
    }
  }
  refuse("Firesteel lacks the test ", in_quotes(name));
}

}  // namespace firesteel::detail::jinja
