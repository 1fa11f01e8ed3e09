#include "firesteel/core/error.h"

#include <c10/util/Exception.h>

#include "firesteel/core/console.h"
#include "firesteel/core/text.h"

namespace firesteel {

Error::Error(std::string_view message) : std::runtime_error(detail::printable_lines(message)) {}

namespace detail {

void write_warning(std::string_view message) {
  write_notice(concat("firesteel: warning: ", message));
}

std::string message_of(const std::exception& error) {
  const auto* torch_error = dynamic_cast<const c10::Error*>(&error);
  return torch_error != nullptr ? torch_error->what_without_backtrace() : error.what();
}

std::string message_of(const std::exception_ptr& error) {
  try {
    std::rethrow_exception(error);
  } catch (const std::exception& thrown) {
    return message_of(thrown);
  } catch (...) {
    return "an exception that is not a std::exception";
  }
}

}  // namespace detail
}  // namespace firesteel
