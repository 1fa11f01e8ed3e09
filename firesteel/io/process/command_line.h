#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace firesteel::detail {

/// The arguments and the environment of a program to start, as `exec` takes them.
class CommandLine {
 public:
  /// `variables` ("NAME=VALUE") go over this process's own.
  CommandLine(std::vector<std::string> command, std::vector<std::string> variables);
  CommandLine(const CommandLine&) = delete;
  CommandLine& operator=(const CommandLine&) = delete;

  const char* program() const { return arguments_.front(); }
  char* const* arguments() const { return arguments_.data(); }
  char* const* environment() const { return environment_.data(); }

 private:
  std::vector<std::string> command_;
  std::vector<std::string> variables_;
  // They point into the two above.
  std::vector<char*> arguments_;
  std::vector<char*> environment_;
};

/// What a running process was started with. Empty if it has ended, or is hidden from this one.
std::vector<std::string> command_of(pid_t process);
std::vector<std::string> variables_of(pid_t process);

/// This process's parent, then its parent, and so on.
std::vector<pid_t> ancestors();

}  // namespace firesteel::detail
