#include "firesteel/formats/jinja/datum.h"

#include <algorithm>
#include <array>

#include "firesteel/core/refusal.h"
#include "firesteel/core/text.h"

namespace firesteel::detail::jinja {

Datum Datum::of_text(std::string text) {
  const int64_t weight = std::ssize(text) + 1;
  return {.type = Type::string,
          .body = std::make_shared<Body>(Body{.text = std::move(text)}),
          .weight = weight};
}

Datum Datum::of_items(Items items, Type type) {
  constexpr int64_t kHeaviest = int64_t{1} << 50;
  Datum datum{.type = type};
  for (const Datum& item : items) {
    check_holdable(item);
    datum.weight = std::min(datum.weight + item.weight + Fuel::kItem, kHeaviest);
    datum.depth = std::max(datum.depth, item.depth + 1);
  }
  if (datum.depth > kMaxNesting) refuse("a value nests deeper than ", kMaxNesting, " levels");
  datum.body = std::make_shared<Body>(Body{.items = std::move(items)});
  return datum;
}

Datum Datum::missing(std::string name) {
  return {.body = std::make_shared<Body>(Body{.text = std::move(name)})};
}

Datum Datum::of_value(const Value& value) {
  const NestingGuard guard;
  Items items;
  switch (value.kind()) {
    case Value::Kind::null:
      return none();
    case Value::Kind::boolean:
      return of_bool(value.as<bool>());
    case Value::Kind::integer:
      return of_int(value.as<int64_t>());
    case Value::Kind::real:
      return of_real(value.as<double>());
    case Value::Kind::string:
      if (!is_utf8(value.as<std::string>())) {
        refuse(in_quotes(value.as<std::string>()), " is not UTF-8");
      }
      return of_text(value.as<std::string>());
    case Value::Kind::list:
      for (const Value& item : value.as<Value::List>()) items.push_back(of_value(item));
      return of_items(std::move(items));
    case Value::Kind::dict:
      for (const auto& [name, item] : value.as<Dict>()) {
        items.push_back(of_value(name));
        items.push_back(of_value(item));
      }
      return of_items(std::move(items), Type::dict);
    default:
      refuse("a template takes no tensor");
  }
}

bool Datum::truth() const {
  if (is_number()) return number() != 0;
  if (is(Type::string)) return !body->text.empty();
  if (is(Type::list) || is(Type::dict)) return !body->items.empty();
  return is(Type::space) || is(Type::function);
}

const std::string& Datum::text() const {
  if (!is(Type::string)) refuse("expected a string, got ", description());
  return body->text;
}

int64_t Datum::integer() const {
  if (!is_whole()) refuse("expected an integer, got ", description());
  return whole;
}

Datum::Items Datum::elements() const {
  if (is(Type::list)) return body->items;
  Items items;
  if (is(Type::dict)) {
    for (size_t i = 0; i < body->items.size(); i += 2) items.push_back(body->items[i]);
  } else if (is(Type::string)) {
    for_each_code_point(body->text, [&](char32_t /*code*/, std::string_view bytes) {
      items.push_back(of_text(std::string(bytes)));
    });
  } else if (!is(Type::undefined)) {
    refuse("expected a list, a dict or a string, got ", description());
  }
  return items;
}

int64_t Datum::length() const {
  if (is(Type::list)) return std::ssize(body->items);
  if (is(Type::dict)) return std::ssize(body->items) / 2;
  if (!is(Type::string)) return std::ssize(elements());
  return std::ranges::count_if(body->text, [](char c) { return (c & 0xc0) != 0x80; });
}

const Datum* Datum::find(const Datum& key) const {
  if (!is(Type::dict) && !is(Type::space)) return nullptr;
  for (size_t i = 0; i < body->items.size(); i += 2) {
    if (are_equal(body->items[i], key)) return &body->items[i + 1];
  }
  return nullptr;
}

std::string Datum::description() const {
  constexpr std::array kNames{"nothing",  "none",   "a boolean", "an integer",  "a float",
                              "a string", "a list", "a dict",    "a namespace", "a function"};
  if (is(Type::undefined) && body) return in_quotes(body->text) + ", which is undefined";
  return kNames[static_cast<size_t>(type)];
}

bool are_equal(const Datum& a, const Datum& b) {
  using enum Datum::Type;
  if (a.is_whole() && b.is_whole()) return a.whole == b.whole;
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.type != b.type) return false;
  if (a.is(undefined) || a.is(none) || (a.body == b.body && a.macro == b.macro)) return true;
  if (a.is(string)) return a.body->text == b.body->text;
  if (a.is(list)) return std::ranges::equal(a.body->items, b.body->items, are_equal);
  if (!a.is(dict) || a.length() != b.length()) return false;
  for (size_t i = 0; i < a.body->items.size(); i += 2) {
    const Datum& key = a.body->items[i];
    const Datum* other = are_equal(key, b.body->items[i]) ? &b.body->items[i + 1] : b.find(key);
    if (other == nullptr || !are_equal(a.body->items[i + 1], *other)) return false;
  }
  return true;
}

void check_holdable(const Datum& item) {
  if (item.is(Datum::Type::space)) refuse("Firesteel cannot keep a namespace in another value");
}

void put_entry(Datum::Items& entries, const Datum& key, Datum value) {
  check_holdable(value);
  for (size_t i = 0; i < entries.size(); i += 2) {
    if (!are_equal(entries[i], key)) continue;
    entries[i + 1] = std::move(value);
    return;
  }
  entries.push_back(key);
  entries.push_back(std::move(value));
}

void Fuel::spend(int64_t count, int64_t each) {
  if (count <= 0 || each <= 0) return;
  if (count > left_ / each) refuse("it does more work than the limit for a chat of this size");
  left_ -= count * each;
}

Datum CallArguments::get(size_t index, std::string_view name, Datum fallback) const {
  if (index < by_position.size()) return by_position[index];
  for (const auto& [given, value] : by_name) {
    if (given == name) return value;
  }
  return fallback;
}

void CallArguments::allow(std::string_view function,
                          std::initializer_list<std::string_view> names) const {
  if (by_position.size() > names.size()) {
    refuse("Firesteel's ", in_quotes(function), " takes at most ", names.size(), " arguments, got ",
           by_position.size());
  }
  for (const auto& [name, value] : by_name) {
    if (std::ranges::find(names, name) == names.end()) {
      refuse("Firesteel lacks the argument ", in_quotes(name), " of ", in_quotes(function));
    }
  }
}

}  // namespace firesteel::detail::jinja
