#pragma once

// Where a launcher has put this process, as the environment tells it.

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>

namespace firesteel::detail {

struct Placement {
  int rank = 0;
  int world_size = 1;
  int local_rank = 0;
  /// Tells this host's processes from the others'. If empty, the host's name does.
  std::string node;
  bool single_host = true;

  /// Where the processes meet.
  std::string address;
  uint16_t port = 0;
  /// Whether the launcher serves the store there. Otherwise rank 0 does.
  bool launcher_has_store = false;
  std::chrono::duration<double> timeout = std::chrono::minutes(10);
};

/// Read once, from the variables of torchrun, Open MPI, MPICH or Slurm. Throws if they are
/// incomplete or make no sense.
const Placement& placement();

bool is_loopback(std::string_view address);

}  // namespace firesteel::detail
