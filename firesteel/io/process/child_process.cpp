#include "firesteel/io/process/child_process.h"

#include <c10/util/error.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "firesteel/core/error.h"
#include "firesteel/core/text.h"
#include "firesteel/io/process/command_line.h"

namespace firesteel::detail {

ChildProcess::ChildProcess(std::vector<std::string> command, std::vector<std::string> variables,
                           ChildOptions options)
    : own_session_(options.own_session) {
  const std::string where = "cannot run " + printable(command.at(0));
  const CommandLine line(std::move(command), std::move(variables));
  std::array<int, 2> report{};  // A successful exec closes it, and a failed one writes its errno.
  if (pipe2(report.data(), O_CLOEXEC) != 0) fail(where, c10::utils::str_error(errno));

  const pid_t parent = getpid();
  id_ = fork();
  int error = id_ < 0 ? errno : 0;
  if (id_ == 0) {
    if (options.own_session) setsid();
    if (options.output_to_stderr) dup2(STDERR_FILENO, STDOUT_FILENO);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent) execvpe(line.program(), line.arguments(), line.environment());
    error = errno;
    _exit(write(report[1], &error, sizeof error) > 0 ? 1 : 2);
  }
  close(report[1]);
  if (id_ > 0 && TEMP_FAILURE_RETRY(read(report[0], &error, sizeof error)) > 0) {
    TEMP_FAILURE_RETRY(waitpid(id_, nullptr, 0));
  }
  close(report[0]);
  if (error != 0) fail(where, c10::utils::str_error(error));
}

ChildProcess::~ChildProcess() {
  send(SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(id_, nullptr, 0));
}

// It stays a zombie, so that its id cannot pass to another process before the last `send`.
std::optional<ChildProcess::End> ChildProcess::ask_for_end(bool waits) const {
  siginfo_t info{};
  if (TEMP_FAILURE_RETRY(waitid(P_PID, id_, &info, WEXITED | WNOWAIT | (waits ? 0 : WNOHANG))) !=
      0) {
    return End{1, "cannot be waited for: " + c10::utils::str_error(errno)};
  }
  if (info.si_pid == 0) return std::nullopt;
  const int number = info.si_status;
  if (info.si_code == CLD_EXITED) return End{number, concat("exited with status ", number)};
  return End{128 + number, concat("was killed by signal ", number, " (", strsignal(number), ')')};
}

void ChildProcess::send(int signal) const { kill(own_session_ ? -id_ : id_, signal); }

}  // namespace firesteel::detail
