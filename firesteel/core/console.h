#pragma once

// The standard descriptors, which may be closed, or pipes that nobody reads any more.

#include <csignal>
#include <string_view>

namespace firesteel::detail {

/// Fills each closed one of the descriptors 0, 1 and 2 with one that fails in the same way.
/// Otherwise the next file to be opened would take its number, and get what is printed. This is
/// called when the library loads; call it again before opening a socket, or a file for writing.
void reserve_standard_descriptors();

/// While it lives, this thread's writes to a pipe with no reader fail, and do not end the process.
class BrokenPipeGuard {
 public:
  BrokenPipeGuard();
  BrokenPipeGuard(const BrokenPipeGuard&) = delete;
  BrokenPipeGuard& operator=(const BrokenPipeGuard&) = delete;
  ~BrokenPipeGuard();

 private:
  sigset_t pipe_signal_{};
  sigset_t earlier_mask_{};
};

/// Writes all of `bytes`, waiting for room if need be. Returns 0, or the errno that stopped it.
int write_fully(int descriptor, std::string_view bytes);

/// Writes `line` and a line feed to stderr, with no character that a terminal would obey.
void write_notice(std::string_view line);

/// `hook` is called before each notice is written, so that a progress bar can give up its line.
void set_notice_hook(void (*hook)());

}  // namespace firesteel::detail
