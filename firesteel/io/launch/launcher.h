#pragma once

// Which launcher started this process. A process inherits the variables of every launcher above it,
// and those that a script has exported.

#include <string>

namespace firesteel::detail {

/// The names under which a launcher says each thing. One that it does not say is empty.
struct Dialect {
  const char* rank;
  const char* world_size;
  const char* local_rank;
  const char* local_size;
  const char* node;
};

inline constexpr Dialect kTorchrun{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE",
                                   "GROUP_RANK"};
inline constexpr Dialect kOpenMpi{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                                  "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE", ""};
inline constexpr Dialect kMpich{"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", ""};
inline constexpr Dialect kSlurm{"SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", "",
                                "SLURM_NODEID"};

struct Launcher {
  /// Null for a process that runs alone.
  const Dialect* dialect = nullptr;
  /// Whether RANK and WORLD_SIZE are set too, and taken for a script's copies of the launcher's.
  bool is_copied = false;

  /// The variable that holds the number of processes.
  const char* size_variable() const;
  /// What all processes of this job, and no others, are told by the launcher. Empty if nothing is.
  std::string job_name(bool one_host) const;
};

Launcher find_launcher();

}  // namespace firesteel::detail
