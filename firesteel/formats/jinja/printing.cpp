#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>
#include <numeric>

#include "firesteel/core/refusal.h"
#include "firesteel/core/text.h"
#include "firesteel/formats/jinja/builtins.h"

namespace firesteel::detail::jinja {
namespace {

std::string python_float(double number) {
  const double size = std::abs(number);
  const bool is_plain = size == 0 || (size >= 1e-4 && size < 1e16);
  std::array<char, 64> buffer{};
  std::to_chars(buffer.data(), buffer.data() + buffer.size() - 1, number,
                is_plain ? std::chars_format::fixed : std::chars_format::scientific);
  const std::string text = buffer.data();
  return is_plain && text.find('.') == std::string::npos ? text + ".0" : text;
}

std::string hex_escape(char letter, int digits, char32_t code) {
  std::array<char, 16> buffer{};
  std::snprintf(buffer.data(), buffer.size(), "\\%c%0*x", letter, digits, unsigned{code});
  return buffer.data();
}

std::string python_string(const std::string& text) {
  const bool has_only_single = text.find('\'') != std::string::npos &&  //
                               text.find('"') == std::string::npos;
  const char quote = has_only_single ? '"' : '\'';
  std::string out(1, quote);
  for_each_code_point(text, [&](char32_t code, std::string_view bytes) {
    const char group = utf8proc_category_string(static_cast<int32_t>(code))[0];
    if (code == '\\' || code == static_cast<char32_t>(quote)) out += '\\';
    if (code == '\n' || code == '\r' || code == '\t') {
      out += code == '\n' ? "\\n" : code == '\r' ? "\\r" : "\\t";
    } else if (code != ' ' && (group == 'C' || group == 'Z')) {
      out += code < 0x100     ? hex_escape('x', 2, code)
             : code < 0x10000 ? hex_escape('u', 4, code)
                              : hex_escape('U', 8, code);
    } else {
      out += bytes;
    }
  });
  return out + quote;
}

std::string python_repr(const Datum& value) {
  if (value.is(Datum::Type::undefined)) return "Undefined";
  return value.is(Datum::Type::string) ? python_string(value.text()) : printed(value);
}

class PythonJson {
 public:
  PythonJson(const CallArguments& arguments, Fuel& fuel)
      : only_ascii_(arguments.get(0, "ensure_ascii").truth()),
        sorts_(arguments.get(3, "sort_keys").truth()),
        fuel_(fuel) {
    arguments.allow("tojson", {"ensure_ascii", "indent", "separators", "sort_keys"});
    const Datum indent = arguments.get(1, "indent", Datum::none());
    if (!indent.is(Datum::Type::none)) {
      indent_ = std::clamp<int64_t>(indent.integer(), 0, 1 << 20);
      comma_ = ",";
    }
    if (const Datum separators = arguments.get(2, "separators"); separators.truth()) {
      comma_ = item_of(separators, Datum::of_int(0), fuel).text();
      colon_ = item_of(separators, Datum::of_int(1), fuel).text();
    }
  }

  void write(const Datum& value, int64_t depth) {
    using enum Datum::Type;
    if (value.is(string)) return write_string(value.text());
    if (value.is(list) || value.is(dict)) return write_items(value, depth);
    if (value.is(none) || value.is(boolean)) {
      text += value.is(none) ? "null" : value.truth() ? "true" : "false";
    } else if (value.is_number() && std::isfinite(value.number())) {
      text += printed(value);
    } else {
      refuse("cannot write as JSON ", value.description());
    }
  }

  std::string text;

 private:
  void write_string(const std::string& value) {
    constexpr std::u32string_view kEscaped = U"\"\\\n\r\t\b\f";
    text += '"';
    for_each_code_point(value, [&](char32_t code, std::string_view bytes) {
      if (const size_t i = kEscaped.find(code); i != std::u32string_view::npos) {
        text += {'\\', R"("\nrtbf)"[i]};
      } else if (only_ascii_ && code > 0xffff) {
        text +=
            hex_escape('u', 4, 0xd7c0 + (code >> 10)) + hex_escape('u', 4, 0xdc00 + code % 1024);
      } else if (code < ' ' || (only_ascii_ && code > '~')) {
        text += hex_escape('u', 4, code);
      } else {
        text += bytes;
      }
    });
    text += '"';
  }

  void new_line(int64_t depth) {
    if (indent_ < 0) return;
    fuel_.spend(depth, indent_);
    text.append(1, '\n').append(depth * indent_, ' ');
  }

  void write_items(const Datum& value, int64_t depth) {
    const bool is_dict = value.is(Datum::Type::dict);
    const Datum::Items& items = value.body->items;
    std::vector<size_t> order(value.length());
    std::iota(order.begin(), order.end(), 0);
    if (is_dict && sorts_) {
      std::ranges::sort(order, {}, [&](size_t i) -> auto& { return items[2 * i].text(); });
    }
    fuel_.spend(value.length(), std::ssize(comma_) + std::ssize(colon_));
    text += is_dict ? '{' : '[';
    for (const size_t i : order) {
      if (i != order[0]) text += comma_;
      new_line(depth + 1);
      if (is_dict) {
        const Datum& key = items[2 * i];
        write_string(key.is(Datum::Type::integer) ? printed(key) : key.text());
        text += colon_;
      }
      write(items[is_dict ? 2 * i + 1 : i], depth + 1);
    }
    if (!order.empty()) new_line(depth);
    text += is_dict ? '}' : ']';
  }

  bool only_ascii_;
  bool sorts_;
  Fuel& fuel_;
  int64_t indent_ = -1;
  std::string comma_ = ", ";
  std::string colon_ = ": ";
};

}  // namespace

std::string printed(const Datum& value) {
  using enum Datum::Type;
  if (value.is(string)) return value.text();
  if (value.is(undefined)) return "";
  if (value.is(none)) return "None";
  if (value.is(boolean)) return value.truth() ? "True" : "False";
  if (value.is(integer)) return std::to_string(value.whole);
  if (value.is(real)) return python_float(value.real);
  if (!value.is(list) && !value.is(dict)) refuse("cannot write ", value.description());
  std::string text = value.is(list) ? "[" : "{";
  for (size_t i = 0; i < value.body->items.size(); ++i) {
    if (i > 0) text += value.is(dict) && i % 2 == 1 ? ": " : ", ";
    text += python_repr(value.body->items[i]);
  }
  return text + (value.is(list) ? "]" : "}");
}

std::string printed_as_json(const Datum& value, const CallArguments& arguments, Fuel& fuel) {
  PythonJson json(arguments, fuel);
  json.write(value, 0);
  return std::move(json.text);
}

std::string utf8_of(char32_t code) {
  std::array<utf8proc_uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<int32_t>(code), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

}  // namespace firesteel::detail::jinja
