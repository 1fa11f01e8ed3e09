#include "firesteel/logging/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>

namespace firesteel::detail {
namespace {

struct CodePoint {
  char32_t value;
  size_t bytes;
};

constexpr CodePoint kInvalidByte{0xFFFD, 1};

CodePoint first_code_point(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) return {lead, 1};
  const size_t bytes = lead >= 0xF0 ? 4 : lead >= 0xE0 ? 3 : 2;
  if (lead < 0xC2 || lead > 0xF4 || text.size() < bytes) return kInvalidByte;
  char32_t value = lead & (0x7FU >> bytes);
  for (const char byte : text.substr(1, bytes - 1)) {
    if ((byte & 0xC0) != 0x80) return kInvalidByte;
    value = value << 6 | (byte & 0x3F);
  }
  constexpr std::array<char32_t, 5> kLeast{0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = value >= 0xD800 && value <= 0xDFFF;
  if (value < kLeast[bytes] || value > 0x10FFFF || surrogate) return kInvalidByte;
  return {value, bytes};
}

/// Calls `visit(code point, its valid UTF-8)`.
template <class Visit>
void for_each_code_point(std::string_view text, Visit visit) {
  while (!text.empty()) {
    const auto [value, bytes] = first_code_point(text);
    visit(value, value == kInvalidByte.value ? "\xEF\xBF\xBD" : text.substr(0, bytes));
    text.remove_prefix(bytes);
  }
}

// wcwidth depends on the process's locale. Counting too many columns only shortens a line.
size_t width_of(char32_t code) {
  const bool wide = (code >= 0x1100 && code <= 0x115F) || (code >= 0x2600 && code <= 0xD7A3) ||
                    (code >= 0xF900 && code <= 0xFF60) || code >= 0x1F000;
  return wide ? 2 : 1;
}

template <class... Format>
std::string number_text(double value, Format... format) {
  if (std::isnan(value)) return "NaN";
  if (std::isinf(value)) return value > 0 ? "Infinity" : "-Infinity";
  std::array<char, 32> buffer{};
  const auto end = std::to_chars(buffer.data(), buffer.data() + buffer.size(), value, format...);
  return {buffer.data(), end.ptr};
}

bool is_whole(double value, double below) {
  return std::abs(value) < below && value == std::trunc(value);
}

}  // namespace

std::string exact_number(double value) {
  return is_whole(value, 1e16) ? number_text(value, std::chars_format::fixed) : number_text(value);
}

std::optional<double> parse_number(std::string_view text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::string short_number(double value) {
  const double size = std::abs(value);
  if (is_whole(value, 1e7)) return exact_number(value);
  if (size < 1e-3 || size >= 1e7) return number_text(value, std::chars_format::scientific, 2);
  if (std::isnan(value)) return number_text(value, std::chars_format::fixed, 0);
  const int decimals = size < 1 ? 4 : std::max(0, 3 - static_cast<int>(std::log10(size)));
  return number_text(value, std::chars_format::fixed, decimals);
}

std::string clock_time(double seconds) {
  const auto whole = static_cast<int>(std::lround(std::clamp(seconds, 0.0, 1e9)));
  std::array<char, 32> text{};
  if (whole < 3600) {
    std::snprintf(text.data(), text.size(), "%d:%02d", whole / 60, whole % 60);
  } else {
    std::snprintf(text.data(), text.size(), "%d:%02d:%02d", whole / 3600, whole / 60 % 60,
                  whole % 60);
  }
  return text.data();
}

std::string valid_utf8(std::string_view text) {
  std::string valid;
  for_each_code_point(text, [&](char32_t, std::string_view bytes) { valid += bytes; });
  return valid;
}

std::string printable(std::string_view text) {
  std::string shown;
  for_each_code_point(text, [&](char32_t code, std::string_view bytes) {
    shown += code < 0x20 || (code >= 0x7F && code < 0xA0) ? "?" : bytes;
  });
  return shown;
}

std::string keep_only(std::string_view text, bool (*keep)(char32_t code)) {
  std::string kept;
  for_each_code_point(
      text, [&](char32_t code, std::string_view bytes) { kept += keep(code) ? bytes : "_"; });
  return kept;
}

std::string_view fit_bytes(std::string_view text, size_t bytes) {
  while (bytes > 0 && bytes < text.size() && (text[bytes] & 0xC0) == 0x80) --bytes;
  return text.substr(0, bytes);
}

size_t columns_of(std::string_view text) {
  size_t columns = 0;
  for_each_code_point(text, [&](char32_t code, std::string_view) { columns += width_of(code); });
  return columns;
}

std::string_view fit_columns(std::string_view text, size_t columns) {
  size_t end = 0;
  while (end < text.size()) {
    const auto [code, bytes] = first_code_point(text.substr(end));
    if (width_of(code) > columns) break;
    columns -= width_of(code);
    end += bytes;
  }
  return text.substr(0, end);
}

std::string json_string(std::string_view text) {
  std::string quoted = "\"";
  for_each_code_point(text, [&](char32_t code, std::string_view bytes) {
    if (code == '"' || code == '\\') {
      quoted.append("\\").append(bytes);
    } else if (code < 0x20 || code == '<' || code == 0x85 || code == 0x2028 || code == 0x2029) {
      std::array<char, 12> escape{};
      std::snprintf(escape.data(), escape.size(), "\\u%04x", static_cast<unsigned>(code));
      quoted += escape.data();
    } else {
      quoted += bytes;
    }
  });
  return quoted + '"';
}

std::string json_number(double value) {
  return std::isfinite(value) ? exact_number(value) : '"' + exact_number(value) + '"';
}

void add_item(std::string& items, std::string_view item) {
  items.append(items.empty() ? "" : ",").append(item);
}

std::string plain_text(const Value& value) {
  if (value.kind() == Value::Kind::string) return valid_utf8(value.as<std::string>());
  if (value.kind() == Value::Kind::boolean) return value.as<bool>() ? "true" : "false";
  if (value.kind() == Value::Kind::integer) return std::to_string(value.as<int64_t>());
  return exact_number(value.as<double>());
}

}  // namespace firesteel::detail
