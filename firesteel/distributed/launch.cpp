#include "firesteel/distributed/launch.h"

#include <c10/util/error.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <list>
#include <thread>

#include "firesteel/core/console.h"
#include "firesteel/core/error.h"
#include "firesteel/core/planning.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/distributed/startup/store.h"
#include "firesteel/distributed/transport/backends.h"
#include "firesteel/io/launch/placement.h"
#include "firesteel/io/process/child_process.h"
#include "firesteel/io/process/command_line.h"
#include "firesteel/io/process/environment.h"
#include "firesteel/io/sockets/socket.h"

namespace firesteel {
namespace detail {
namespace {

using distributed::LaunchOptions;

constexpr auto kLookPeriod = std::chrono::milliseconds(10);
// Between the request to stop and SIGKILL: after a rank has failed, and after a signal from
// outside, when the ranks may be saving a checkpoint.
constexpr auto kGraceAfterFailure = std::chrono::seconds(5);
constexpr auto kGraceAfterSignal = std::chrono::seconds(60);
constexpr int kDefaultPort = 29500;
constexpr std::array kStopSignals{SIGINT, SIGTERM, SIGHUP};

std::atomic<int> stop_signal = 0;
std::atomic<int> stop_requests = 0;

class CatchStopSignals {
 public:
  CatchStopSignals() {
    stop_requests = 0;
    struct sigaction action{};
    action.sa_handler = [](int number) {
      stop_signal = number;
      ++stop_requests;
    };
    action.sa_flags = SA_RESTART;
    for (size_t i = 0; i < earlier_.size(); ++i) {
      sigaction(kStopSignals[i], nullptr, &earlier_[i]);
      // Under nohup, a hangup stays ignored.
      if (kStopSignals[i] != SIGHUP || earlier_[i].sa_handler != SIG_IGN) {
        sigaction(kStopSignals[i], &action, nullptr);
      }
    }
  }
  ~CatchStopSignals() {
    for (size_t i = 0; i < earlier_.size(); ++i) sigaction(kStopSignals[i], &earlier_[i], nullptr);
  }
  CatchStopSignals(const CatchStopSignals&) = delete;
  CatchStopSignals& operator=(const CatchStopSignals&) = delete;

 private:
  std::array<struct sigaction, kStopSignals.size()> earlier_{};
};

template <class... Parts>
void say(const Parts&... parts) {
  write_notice(concat("firesteel launch: ", parts...));
}

/// The processes of one attempt on this host.
class Attempt {
 public:
  Attempt(const std::vector<std::string>& command, const LaunchOptions& options,
          const std::vector<std::string>& variables)
      : first_rank_(options.node_rank * options.nproc_per_node) {
    for (int local = 0; local < options.nproc_per_node; ++local) {
      std::vector<std::string> own = variables;
      own.push_back(concat("RANK=", first_rank_ + local));
      own.push_back(concat("LOCAL_RANK=", local));
      processes_.emplace_back(command, std::move(own));
    }
  }

  /// Returns 0, or the status of the first to fail.
  int wait() {
    while (stop_requests == 0) {
      const bool done = all_ended();
      if (const int status = report_failures(); status != 0) {
        stop(SIGTERM, kGraceAfterFailure);
        return status;
      }
      if (done) return 0;
      std::this_thread::sleep_for(kLookPeriod);
    }
    stop(stop_signal == SIGHUP ? SIGTERM : stop_signal.load(), kGraceAfterSignal);
    return 128 + stop_signal;
  }

 private:
  bool all_ended() const {
    return std::ranges::all_of(processes_, [](const auto& one) { return one.poll().has_value(); });
  }

  int report_failures() const {
    int status = 0;
    int rank = first_rank_;
    for (const ChildProcess& process : processes_) {
      if (const auto end = process.poll(); end && end->status != 0) {
        say("rank ", rank, " (process ", process.id(), ") ", end->description);
        if (status == 0) status = end->status;
      }
      ++rank;
    }
    return status;
  }

  // A second signal from outside cuts the wait short.
  void stop(int signal, std::chrono::seconds grace) const {
    for (const ChildProcess& process : processes_) {
      process.send(signal);
      process.send(SIGCONT);
    }
    const auto deadline = std::chrono::steady_clock::now() + grace;
    while (!all_ended() && stop_requests < 2 && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::sleep_for(kLookPeriod);
    }
  }

  int first_rank_;
  std::list<ChildProcess> processes_;
};

int usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : 1;
}

std::vector<std::string> own_command() {
  std::vector<std::string> command = command_of(getpid());
  command.at(0) = std::filesystem::read_symlink("/proc/self/exe");
  return command;
}

// The launchers of several hosts share no secret, so they go by what they were told to run.
std::string run_name(const std::vector<std::string>& command, const LaunchOptions& options) {
  if (options.nnodes == 1) return concat(kOwnRunPrefix, random_name());
  if (!environment_variable("FIRESTEEL_JOB_ID").empty()) return "none";
  return concat(kOwnRunPrefix, options.nnodes, 'x', options.nproc_per_node, '-',
                command_digest(command, options.nnodes * options.nproc_per_node));
}

/// Where the ranks meet. On one host, the launcher holds their port and serves their store.
class MeetingPoint {
 public:
  explicit MeetingPoint(const LaunchOptions& options)
      : address_(options.master_addr), port_(options.master_port.value_or(kDefaultPort)) {
    require_gloo();
    if (options.nnodes > 1) return;
    address_ = kLoopback;
    port_ = options.master_port.value_or(0);
    reserved_ = Socket::reserve(address_, port_);
    if (!reserved_) {
      fail(kStartUp, "cannot listen on port ", port_, ": ",
           c10::utils::str_error(reserved_.error()),
           ". Leave --master-port out, or choose another");
    }
    port_ = reserved_.own_port();
    served_ = serve_store(address_);
  }

  void describe(std::vector<std::string>& variables) const {
    variables.insert(variables.end(),
                     {"MASTER_ADDR=" + address_, concat("MASTER_PORT=", port_),
                      "FIRESTEEL_STORE_PORT=" + (served_.store ? concat(served_.port) : "")});
  }

 private:
  std::string address_;
  uint16_t port_;
  Socket reserved_;
  ServedStore served_{};
};

}  // namespace

void check_launch(std::string_view where, const LaunchOptions& options) {
  constexpr int kMost = 1 << 14;
  const auto require = [&](std::string_view name, double value, int least, int most) {
    if (value >= least && value <= most) return;
    fail(where, "expected ", name, " from ", least, " to ", most, ", got ", value);
  };
  require("a number of processes", options.nproc_per_node, 1, kMost);
  require("a number of nodes", options.nnodes, 1, kMost);
  require("a node rank", options.node_rank, 0, options.nnodes - 1);
  require("a number of restarts", options.max_restarts, 0, 1'000'000);
  require("a port", options.master_port.value_or(kDefaultPort), 1, 65535);
  if (options.timeout) require("a time-out in seconds", options.timeout->count(), 1, 1'000'000);
  if (options.nnodes > 1 && options.master_addr.empty()) {
    fail(where, "expected the address of node 0 for a job of ", options.nnodes, " nodes, got none");
  }
}

int launch(const std::vector<std::string>& command, const LaunchOptions& options,
           std::vector<std::string> variables) {
  reserve_standard_descriptors();
  const int world_size = options.nnodes * options.nproc_per_node;
  variables.insert(
      variables.end(),
      {concat("WORLD_SIZE=", world_size), concat("LOCAL_WORLD_SIZE=", options.nproc_per_node),
       concat("GROUP_RANK=", options.node_rank),
       "TORCHELASTIC_RUN_ID=" + run_name(command, options), "TORCHELASTIC_USE_AGENT_STORE=False"});
  if (options.timeout) variables.push_back(concat("FIRESTEEL_TIMEOUT=", options.timeout->count()));
  if (options.nproc_per_node > 1 && environment_variable("OMP_NUM_THREADS").empty()) {
    variables.push_back(
        concat("OMP_NUM_THREADS=", std::max(usable_cores() / options.nproc_per_node, 1)));
  }

  std::optional<MeetingPoint> meeting_point;
  if (world_size > 1) meeting_point.emplace(options).describe(variables);

  const CatchStopSignals signals;
  variables.emplace_back();
  for (int restarts = 0;; ++restarts) {
    variables.back() = concat("TORCHELASTIC_RESTART_COUNT=", restarts);
    const int status = Attempt(command, options, variables).wait();
    if (status == 0 || stop_requests > 0 || restarts == options.max_restarts) return status;
    say("restart ", restarts + 1, " of ", options.max_restarts);
  }
}

}  // namespace detail

namespace distributed {

Parallel::Parallel(LaunchOptions options) : options_(std::move(options)) {
  detail::check_launch("Parallel", options_);
}

void Parallel::run(const std::function<void(int local_rank)>& work) const {
  // Tells the processes that are started here which of the program's calls is theirs.
  constexpr const char* kCallVariable = "FIRESTEEL_PARALLEL_CALL";
  static std::atomic<int> calls = 0;
  const std::string call = std::to_string(++calls);
  if (const auto wanted = detail::environment_variable(kCallVariable); !wanted.empty()) {
    if (wanted != call) return;
    unsetenv(kCallVariable);
    work(get_local_rank());
    std::exit(0);
  }
  if (get_world_size() > 1 || options_.nproc_per_node * options_.nnodes == 1 || is_planning()) {
    return work(get_local_rank());
  }
  const int status =
      detail::launch(detail::own_command(), options_, {detail::concat(kCallVariable, '=', call)});
  if (status != 0) detail::fail("Parallel::run", "the job ended with status ", status);
}

}  // namespace distributed
}  // namespace firesteel
