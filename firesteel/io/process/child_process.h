#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace firesteel::detail {

/// A process in a session of its own. It is killed, with all that it started, when this object is
/// destroyed, and by the kernel when the thread that made it ends.
class ChildProcess {
 public:
  /// `variables` ("NAME=VALUE") go over this process's own. Throws if `command` cannot be run.
  ChildProcess(std::vector<std::string> command, std::vector<std::string> variables);
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  struct End {
    int status;  ///< As a shell gives it: 128 and the number for a signal.
    std::string description;
  };

  pid_t id() const { return id_; }
  /// How it ended, or nothing while it runs.
  std::optional<End> poll() const;
  /// To all processes of its group.
  void send(int signal) const;

 private:
  pid_t id_ = 0;
};

}  // namespace firesteel::detail
