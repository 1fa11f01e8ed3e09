#include "firesteel/distributed/child_process.h"

#include <c10/util/error.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "firesteel/core/error.h"

namespace firesteel::detail {
namespace {

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

void add_inherited(std::vector<std::string>& variables) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::string_view name = text.substr(0, text.find('=') + 1);
    if (std::ranges::none_of(variables, [&](const auto& own) { return own.starts_with(name); })) {
      variables.emplace_back(text);
    }
  }
}

}  // namespace

ChildProcess::ChildProcess(std::vector<std::string> command, std::vector<std::string> variables) {
  add_inherited(variables);
  const std::vector<char*> arguments = c_strings(command);
  const std::vector<char*> environment = c_strings(variables);
  const std::string where = "cannot run " + command.at(0);
  std::array<int, 2> report{};  // A successful exec closes it, and a failed one writes its errno.
  if (pipe2(report.data(), O_CLOEXEC) != 0) fail(where, c10::utils::str_error(errno));

  const pid_t parent = getpid();
  id_ = fork();
  int error = id_ < 0 ? errno : 0;
  if (id_ == 0) {
    setsid();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() == parent) execvpe(arguments[0], arguments.data(), environment.data());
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
std::optional<ChildProcess::End> ChildProcess::poll() const {
  siginfo_t info{};
  if (waitid(P_PID, id_, &info, WEXITED | WNOHANG | WNOWAIT) != 0) {
    return End{1, "cannot be waited for: " + c10::utils::str_error(errno)};
  }
  if (info.si_pid == 0) return std::nullopt;
  const int number = info.si_status;
  if (info.si_code == CLD_EXITED) return End{number, concat("exited with status ", number)};
  return End{128 + number, concat("was killed by signal ", number, " (", strsignal(number), ')')};
}

void ChildProcess::send(int signal) const { kill(-id_, signal); }

}  // namespace firesteel::detail
