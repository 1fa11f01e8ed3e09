#include "firesteel/io/number_text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstdio>

#include "firesteel/core/text.h"
#include "firesteel/core/value.h"

namespace firesteel::detail {
namespace {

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

std::string plain_text(const Value& value) {
  if (value.kind() == Value::Kind::string) return valid_utf8(value.as<std::string>());
  if (value.kind() == Value::Kind::boolean) return value.as<bool>() ? "true" : "false";
  if (value.kind() == Value::Kind::integer) return std::to_string(value.as<int64_t>());
  return exact_number(value.as<double>());
}

}  // namespace firesteel::detail
