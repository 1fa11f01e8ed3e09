#include "firesteel/backends/xla/stablehlo/op_form.h"

#include <algorithm>
#include <string_view>

#include "firesteel/core/error.h"

namespace firesteel::detail::xla::stablehlo {
namespace {

using Integers = std::span<const int64_t>;

std::string integer_text(int64_t value) { return std::to_string(value); }
std::string bool_text(int64_t value) { return value != 0 ? "true" : "false"; }

std::string join(Integers values, std::string (*text_of)(int64_t)) {
  std::string text;
  for (const int64_t value : values) {
    text += (text.empty() ? "" : ", ") + text_of(value);
  }
  return text;
}

std::string array_text(std::string_view element, const std::string& values) {
  return concat("array<", element, values.empty() ? "" : ": ", values, ">");
}

std::string pairs_text(Integers values) {
  std::string rows;
  for (size_t i = 0; i + 1 < values.size(); i += 2) {
    rows += (i == 0 ? "[" : ", [") + join(values.subspan(i, 2), integer_text) + "]";
  }
  return concat("dense<", rows.empty() ? "" : "[" + rows + "]", "> : tensor<", values.size() / 2,
                "x2xi64>");
}

std::string_view choose(std::string_view alternatives, int64_t index) {
  for (; index > 0; --index) {
    alternatives.remove_prefix(alternatives.find('|') + 1);
  }
  return alternatives.substr(0, alternatives.find('|'));
}

bool consume(std::string_view& text, std::string_view prefix) {
  const bool found = text.starts_with(prefix);
  text.remove_prefix(found ? prefix.size() : 0);
  return found;
}

// Takes the placeholder off the front of `rest`, which starts just after the dollar sign.
std::string fill_placeholder(std::string_view& rest, Integers values) {
  if (consume(rest, "list")) {
    return concat("[", join(values, integer_text), "]");
  }
  if (consume(rest, "array")) {
    return array_text("i64", join(values, integer_text));
  }
  if (consume(rest, "bools")) {
    return array_text("i1", join(values, bool_text));
  }
  if (consume(rest, "pairs")) {
    return pairs_text(values);
  }
  if (consume(rest, "int")) {
    return join(values, integer_text);
  }
  if (consume(rest, "bool")) {
    return join(values, bool_text);
  }
  if (values.size() == 1 && consume(rest, "(")) {
    const std::string_view alternatives = rest.substr(0, rest.find(')'));
    rest.remove_prefix(std::min(rest.size(), alternatives.size() + 1));
    return std::string(choose(alternatives, values[0]));
  }
  fail("OpForm", "cannot fill the placeholder at '$", rest, "'");
}

}  // namespace

std::string OpForm::format_attributes(Integers words) const {
  std::string text;
  std::string_view rest = attributes_;
  for (size_t at = rest.find('$'); at != std::string_view::npos; at = rest.find('$')) {
    if (words.empty()) {
      fail("OpForm", name_, " has more placeholders than attribute values");
    }
    text += rest.substr(0, at);
    rest.remove_prefix(at + 1);
    const auto count = static_cast<size_t>(words.front());
    text += fill_placeholder(rest, words.subspan(1, count));
    words = words.subspan(1 + count);
  }
  if (!words.empty()) {
    fail("OpForm", name_, " has more attribute values than placeholders");
  }
  return text.append(rest);
}

}  // namespace firesteel::detail::xla::stablehlo
