#include "firesteel/io/terminal.h"

#include <langinfo.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <clocale>
#include <cstdio>
#include <map>
#include <utility>

#include "firesteel/core/console.h"
#include "firesteel/core/error.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

void clear_for_notice() {
  const auto terminal = Terminal::of(STDERR_FILENO);
  const std::scoped_lock lock(terminal->mutex);
  terminal->clear();
}

// The locale of the environment, whichever one the program has set for itself.
bool locale_is_utf8() {
  locale_t locale = newlocale(LC_CTYPE_MASK, "", nullptr);
  if (locale == nullptr) return false;
  const bool is_utf8_locale = std::string_view(nl_langinfo_l(CODESET, locale)) == "UTF-8";
  freelocale(locale);
  return is_utf8_locale;
}

}  // namespace

std::shared_ptr<Terminal> Terminal::of(int descriptor) {
  static std::mutex guard;
  // Never destroyed, since a warning may come while the process exits.
  static auto& terminals = *new std::map<int, std::weak_ptr<Terminal>>;
  const std::scoped_lock lock(guard);
  auto terminal = terminals[descriptor].lock();
  if (!terminal) terminals[descriptor] = terminal = std::make_shared<Terminal>(descriptor);
  return terminal;
}

Terminal::Terminal(int descriptor)
    : descriptor_(descriptor),
      live_(isatty(descriptor) == 1 && environment_variable("TERM") != "dumb"),
      colour_(live_ && environment_variable("NO_COLOR").empty()),
      unicode_(locale_is_utf8()) {
  reserve_standard_descriptors();
}

size_t Terminal::width() const {
  winsize size{};
  const bool known = ioctl(descriptor_, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  // Some terminals wrap as soon as the last column is written.
  return (known ? size.ws_col : 80) - 1;
}

std::string Terminal::styled(std::string_view code, std::string_view text) const {
  return colour_ && !text.empty() ? concat("\x1b[", code, 'm', text, "\x1b[0m") : std::string(text);
}

void Terminal::print(std::string_view line) {
  write(concat(std::exchange(showing_, false) ? kEraseLine : "", line, '\n'));
}

void Terminal::show(std::string_view line) {
  showing_ = true;
  if (descriptor_ == STDERR_FILENO) set_notice_hook(clear_for_notice);
  write(concat('\r', line, "\x1b[K"));
}

void Terminal::clear() {
  if (std::exchange(showing_, false)) write(kEraseLine);
}

void Terminal::write(std::string_view text) const {
  const BrokenPipeGuard guard;
  std::fflush(stdout);             // What the program printed earlier comes first.
  write_fully(descriptor_, text);  // Training goes on if nobody can see it.
}

}  // namespace firesteel::detail
