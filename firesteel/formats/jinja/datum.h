#pragma once

// The values of a template, which behave as Python's do, and the limit on the work done with them.

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "firesteel/core/value.h"

namespace firesteel::detail::jinja {

struct Syntax;

/// A copy is cheap. Only a namespace changes, and nothing holds one, so there are no cycles.
struct Datum {
  enum class Type : uint8_t {
    undefined,
    none,
    boolean,
    integer,
    real,
    string,
    list,
    dict,
    space,
    function
  };
  using Items = std::vector<Datum>;

  /// A dict or a namespace has a key and a value in turn.
  struct Body {
    std::string text;
    Items items;
  };

  static Datum none() { return {.type = Type::none}; }
  static Datum of_bool(bool value) { return {.type = Type::boolean, .whole = value ? 1 : 0}; }
  static Datum of_int(int64_t value) { return {.type = Type::integer, .whole = value}; }
  static Datum of_real(double value) { return {.type = Type::real, .real = value}; }
  static Datum of_text(std::string text);
  static Datum of_items(Items items, Type type = Type::list);
  /// `name` is for the error of using it.
  static Datum missing(std::string name);
  static Datum of_value(const Value& value);

  bool is(Type wanted) const { return type == wanted; }
  bool is_whole() const { return is(Type::boolean) || is(Type::integer); }
  bool is_number() const { return is_whole() || is(Type::real); }
  double number() const { return is_whole() ? static_cast<double>(whole) : real; }
  bool truth() const;
  /// These two refuse another type.
  const std::string& text() const;
  int64_t integer() const;
  /// What a loop goes through: the items, the keys or the characters.
  Items elements() const;
  int64_t length() const;
  /// The value of a key in a dict or a namespace, or null.
  const Datum* find(const Datum& key) const;
  /// "a string", for an error.
  std::string description() const;

  Type type = Type::undefined;
  int64_t whole = 0;
  double real = 0;
  std::shared_ptr<Body> body;
  const Syntax* macro = nullptr;  ///< Null for a built-in function, which `body` names.
  int64_t weight = 1;             ///< About what it costs to go through all of it.
  size_t depth = 0;
  int64_t message = -1;  ///< Its place, if it is one of the chat's messages.
};

bool are_equal(const Datum& a, const Datum& b);
/// Refuses to let a list, a dict or a namespace hold `item`, if that could make a cycle.
void check_holdable(const Datum& item);
/// Sets a key among the `entries` of a dict or a namespace.
void put_entry(Datum::Items& entries, const Datum& key, Datum value);

/// The work that a rendering may still do, in about bytes that are read or written.
class Fuel {
 public:
  static constexpr int64_t kItem = sizeof(Datum);

  explicit Fuel(int64_t amount) : left_(amount) {}
  /// Refuses `count` times `each`, if that is more than there is.
  void spend(int64_t count, int64_t each = 1);

 private:
  int64_t left_;
};

/// The arguments of a call.
struct CallArguments {
  /// The one at `index` or of that name, or else `fallback`.
  Datum get(size_t index, std::string_view name, Datum fallback = {}) const;
  /// Refuses more by position than `names`, and any other name.
  void allow(std::string_view function, std::initializer_list<std::string_view> names) const;

  Datum::Items by_position;
  std::vector<std::pair<std::string, Datum>> by_name;
};

}  // namespace firesteel::detail::jinja
