#pragma once

#include <exception>
#include <locale>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>

#include "firesteel/core/api.h"

namespace firesteel {

/// What Firesteel throws. The message names the function, what it wanted and what it got. It is
/// valid UTF-8, with no character that a terminal would obey.
class FIRESTEEL_API Error : public std::runtime_error {
 public:
  explicit Error(std::string_view message);
};

namespace detail {

/// A stream that writes numbers in one way, whatever the program's global locale.
inline std::ostringstream plain_stream() {
  std::ostringstream text;
  text.imbue(std::locale::classic());
  return text;
}

template <class... Parts>
std::string concat(const Parts&... parts) {
  std::ostringstream text = plain_stream();
  ((text << parts), ...);
  return std::move(text).str();
}

/// Throws an Error that reads "where: parts".
template <class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(std::string_view where, const Parts&... parts) {
  throw Error(concat(where, ": ", parts...));
}

FIRESTEEL_API void write_warning(std::string_view message);

/// Writes one line to stderr.
template <class... Parts>
[[gnu::cold, gnu::noinline]] void warn(const Parts&... parts) {
  write_warning(concat(parts...));
}

/// The error's message, without the stack trace that LibTorch appends.
FIRESTEEL_API std::string message_of(const std::exception& error);
FIRESTEEL_API std::string message_of(const std::exception_ptr& error);

}  // namespace detail
}  // namespace firesteel
