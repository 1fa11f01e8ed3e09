#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/core/api.h"

namespace firesteel {
namespace distributed {

struct LaunchOptions {
  /// The processes to start on this host.
  int nproc_per_node = 1;
  /// For a job on several hosts, each of which has a launcher of its own.
  int nnodes = 1;
  int node_rank = 0;
  /// Node 0's address and port. One host needs neither: it uses loopback and a free port.
  std::string master_addr;
  std::optional<int> master_port;
  /// How often all processes are started again after one has failed.
  int max_restarts = 0;
  /// How long a rank waits for the others. By default FIRESTEEL_TIMEOUT, or 10 minutes.
  std::optional<std::chrono::duration<double>> timeout;
};

/// Runs a function as a job of several processes.
class FIRESTEEL_API Parallel {
 public:
  explicit Parallel(LaunchOptions options = {});

  /// Calls `work(local_rank)`. Under a launcher, or for one process, that is all. Otherwise it
  /// starts this program again for each rank, waits for them, and throws if they fail. Those run
  /// from `main` up to this call, and exit after it.
  void run(const std::function<void(int local_rank)>& work) const;

 private:
  LaunchOptions options_;
};

}  // namespace distributed

namespace detail {

/// Throws if the options contradict each other.
FIRESTEEL_API void check_launch(std::string_view where, const distributed::LaunchOptions& options);

/// Runs `command` for each rank of this host, with `variables` ("NAME=VALUE") in its environment,
/// and returns the job's exit status. Meanwhile it passes SIGINT, SIGTERM and SIGHUP on.
FIRESTEEL_API int launch(const std::vector<std::string>& command,
                         const distributed::LaunchOptions& options,
                         std::vector<std::string> variables = {});

}  // namespace detail
}  // namespace firesteel
