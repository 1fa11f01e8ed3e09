#pragma once

namespace firesteel::detail {

/// Which process of its job this is. A job has several processes if a launcher started ranks, or if
/// it runs on each host of a TPU slice. Each such host is rank 0 of 1 (see hosts.h).
struct ProcessRole {
  int rank = 0;
  /// The place among the hosts of a TPU slice, and 0 anywhere else.
  int host = 0;
  bool has_other_ranks = false;
  /// If so, every host must launch the programs of a shared step in the same order.
  bool has_other_hosts = false;
  /// Whether this is the one process that keeps the job's logs and checkpoints. That is the main
  /// process, unless `firesteel plan` runs it: then no process does.
  bool keeps_records = false;

  bool is_main() const { return rank == 0 && host == 0; }
  bool is_alone() const { return !has_other_ranks && !has_other_hosts; }
};

/// The hosts of a slice are known only once XLA's runtime has started, which this does not do. So
/// ask each time, and do not keep the answer.
ProcessRole process_role();

}  // namespace firesteel::detail
