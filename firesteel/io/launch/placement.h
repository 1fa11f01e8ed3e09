#pragma once

// Where a launcher has put this process, as the environment tells it.

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace firesteel::detail {

inline constexpr std::string_view kStartUp = "Distributed start-up";
inline constexpr const char* kLoopback = "127.0.0.1";
/// How `firesteel launch` begins its TORCHELASTIC_RUN_ID.
inline constexpr std::string_view kOwnRunPrefix = "firesteel-";

/// What tells the processes of one job from another's. Each part is a digest, or 0 if unknown.
struct JobIdentity {
  /// Of the name that the launcher, or FIRESTEEL_JOB_ID, gives the job.
  uint64_t name = 0;
  /// Of the program and its arguments. It decides where a name is lacking.
  uint64_t command = 0;

  bool matches(const JobIdentity& other) const {
    if (name != 0 && other.name != 0) return name == other.name;
    return command != 0 && command == other.command;
  }
};

struct Placement {
  enum class Hosts { one, several, unknown };

  int rank = 0;
  int world_size = 1;
  int local_rank = 0;
  /// Tells this host's processes from the others'. If empty, the host's name does.
  std::string node;
  Hosts hosts = Hosts::one;
  JobIdentity job;

  /// Where rank 0 waits for the others: on the first of `ports` that is free.
  std::string address;
  std::vector<uint16_t> ports;
  /// The store that the launcher serves, if any. With no `ports`, rank 0 puts its own port there.
  std::string store_address;
  uint16_t store_port = 0;

  std::chrono::duration<double> timeout = std::chrono::minutes(10);
  /// For a user who waits: why this process expects others, and what to do if there are none.
  std::string advice;
};

/// Read once, from the variables of torchrun, Open MPI, MPICH or Slurm. Throws if they are
/// incomplete or make no sense.
const Placement& placement();

/// The same on every host, and never 0.
uint64_t text_digest(std::string_view text);

/// A digest of the Slurm job, the program's name and its arguments. It leaves out a number that
/// could be a rank where the processes of one job often have theirs: in an absolute path, in
/// `cuda:1`, and after `--rank`, `--local-rank` or `--node-rank`.
uint64_t command_digest(const std::vector<std::string>& command, int world_size);

/// Whether `address` is "localhost" or a loopback address in numbers.
bool is_loopback(std::string_view address);

}  // namespace firesteel::detail
