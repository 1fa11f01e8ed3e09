#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

namespace firesteel::detail {

struct ChildOptions {
  /// If false, the child shares this process's terminal and its Ctrl-C, and the processes that it
  /// starts get no signal from this object.
  bool own_session = true;
  bool output_to_stderr = false;
};

/// A running program. It is killed, with all that it started in its own session, when this object
/// is destroyed, and by the kernel when the thread that made it ends.
class ChildProcess {
 public:
  /// `variables` ("NAME=VALUE") replace this process's own of the same names. Throws if `command`
  /// cannot be run.
  ChildProcess(std::vector<std::string> command, std::vector<std::string> variables,
               ChildOptions options = {});
  ~ChildProcess();
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;

  struct End {
    int status;  ///< As a shell gives it: 128 and the number for a signal.
    std::string description;
  };

  pid_t id() const { return id_; }
  /// How it ended, or nothing while it runs.
  std::optional<End> poll() const { return ask_for_end(/*waits=*/false); }
  End wait() const { return *ask_for_end(/*waits=*/true); }
  /// To the child, and to the processes of its group if it has a session of its own.
  void send(int signal) const;

 private:
  std::optional<End> ask_for_end(bool waits) const;

  bool own_session_;
  pid_t id_ = 0;
};

}  // namespace firesteel::detail
