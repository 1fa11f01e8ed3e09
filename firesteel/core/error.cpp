#include "firesteel/core/error.h"

#include <c10/util/Exception.h>

#include <atomic>
#include <cstdio>

#include "firesteel/core/warning_hook.h"

namespace firesteel::detail {
namespace {

std::atomic<void (*)()> warning_hook{nullptr};

}  // namespace

void set_warning_hook(void (*hook)()) { warning_hook.store(hook); }

void write_warning(std::string_view message) {
  if (const auto hook = warning_hook.load()) hook();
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
