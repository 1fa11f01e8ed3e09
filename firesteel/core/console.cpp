#include "firesteel/core/console.h"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <string>

#include "firesteel/core/text.h"

namespace firesteel::detail {
namespace {

std::atomic<void (*)()> notice_hook{nullptr};

[[gnu::constructor]] void reserve_descriptors_on_loading() { reserve_standard_descriptors(); }

}  // namespace

void reserve_standard_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(descriptor, F_GETFD) >= 0) continue;
    // It is open in the wrong direction, and the programs that this one starts inherit it.
    const int filler = ::open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    if (filler > STDERR_FILENO) ::close(filler);
  }
}

BrokenPipeGuard::BrokenPipeGuard() {
  sigemptyset(&pipe_signal_);
  sigaddset(&pipe_signal_, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &pipe_signal_, &earlier_mask_);
}

BrokenPipeGuard::~BrokenPipeGuard() {
  if (sigismember(&earlier_mask_, SIGPIPE) == 1) return;
  const timespec no_wait{};
  while (sigtimedwait(&pipe_signal_, nullptr, &no_wait) < 0 && errno == EINTR) {
  }
  pthread_sigmask(SIG_UNBLOCK, &pipe_signal_, nullptr);
}

int write_fully(int descriptor, std::string_view bytes) {
  const BrokenPipeGuard guard;
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (errno == EAGAIN) {
      pollfd room{.fd = descriptor, .events = POLLOUT};
      ::poll(&room, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

void write_notice(std::string_view line) {
  if (const auto hook = notice_hook.load()) hook();
  const std::string text = printable_lines(line) + '\n';
  const BrokenPipeGuard guard;
  std::fwrite(text.data(), 1, text.size(), stderr);
  std::fflush(stderr);
}

void set_notice_hook(void (*hook)()) { notice_hook.store(hook); }

}  // namespace firesteel::detail
