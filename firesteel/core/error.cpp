#include "firesteel/core/error.h"

#include <c10/util/Exception.h>

#include <cstdio>

namespace firesteel::detail {

void write_warning(std::string_view message) {
  const std::string line = concat("firesteel: warning: ", message, '\n');
  std::fwrite(line.data(), 1, line.size(), stderr);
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

}  // namespace firesteel::detail
