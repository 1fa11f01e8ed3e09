#include "tests/process/surroundings.h"

#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <locale>
#include <stdexcept>

namespace {

bool has_flock = true;

struct Grouping : std::numpunct<char> {
  explicit Grouping(char digits) : digits(digits) {}
  char do_decimal_point() const override { return ','; }
  char do_thousands_sep() const override { return '.'; }
  std::string do_grouping() const override { return {digits}; }
  char digits;
};

}  // namespace

// Stands in for the C library's, in the whole process.
extern "C" [[gnu::visibility("default")]] int flock(int descriptor, int operation) noexcept {
  if (has_flock) return static_cast<int>(syscall(SYS_flock, descriptor, operation));
  errno = ENOSYS;
  return -1;
}

namespace firesteel::testing {

void prepare_process(const Words& words) {
  has_flock = !words.contains("no-flock");
  // Groups of one show in small numbers too. No real locale has them, and XLA's plugin fails there.
  const char digits = words.contains("xla") ? 3 : 1;
  if (words.contains("grouping"))
    std::locale::global({std::locale::classic(), new Grouping(digits)});
  if (words.contains("system-locale")) std::locale::global(std::locale(""));
  if (words.contains("close-late")) {
    for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(descriptor);
  }
}

void wait_for_child(int child, int expected) {
  int status = 0;
  if (waitpid(child, &status, 0) != child || status != expected) {
    throw std::runtime_error("the child ended with the wait status " + std::to_string(status));
  }
}

}  // namespace firesteel::testing
