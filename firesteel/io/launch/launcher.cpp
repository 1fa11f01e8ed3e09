#include "firesteel/io/launch/launcher.h"

#include <algorithm>
#include <cstdint>

#include "firesteel/core/error.h"
#include "firesteel/io/number_text.h"
#include "firesteel/io/process/command_line.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail {
namespace {

bool is_exported(const char* name) { return !environment_variable(name).empty(); }

bool inherits_from(pid_t process, std::initializer_list<const char*> names) {
  const std::vector<std::string> theirs = variables_of(process);
  return std::ranges::all_of(names, [&](const char* name) {
    const std::string entry = concat(name, '=', environment_variable(name));
    return !is_exported(name) || std::ranges::count(theirs, entry) > 0;
  });
}

// Through how many ancestors the variables have come down. The innermost launcher's are youngest.
ptrdiff_t age_of(const Dialect& dialect) {
  const char* run = &dialect == &kTorchrun ? "TORCHELASTIC_RUN_ID" : "";
  const std::vector<pid_t> line = ancestors();
  const auto has_them = [&](pid_t id) {
    return inherits_from(id, {dialect.rank, dialect.world_size, run});
  };
  return std::ranges::find_if_not(line, has_them) - line.begin();
}

// A batch script that was submitted from inside a step inherits that step's variables.
bool descends_from_batch_script() {
  for (const pid_t process : ancestors()) {
    const std::vector<std::string> words = command_of(process);
    if (!words.empty() && words[0].starts_with("slurmstepd: [")) {
      return words[0].find(".batch") != std::string::npos;
    }
  }
  return false;
}

// A batch script and the shell of salloc have the variables of the whole job, and are one process.
// Their steps have special numbers, which Slurm prints as 4294967290 or as -6, by its version.
bool is_slurm_task() {
  if (!is_exported(kSlurm.rank) || !is_exported(Launcher{&kSlurm}.size_variable())) return false;
  const std::string_view step = environment_variable("SLURM_STEP_ID");
  if (step.empty()) return environment_variable("ENVIRONMENT") != "BATCH";
  constexpr uint32_t kFirstSpecialStep = 0xFFFFFFF0;
  const uint32_t number = parse_number<uint32_t>(step).value_or(kFirstSpecialStep);
  return number < kFirstSpecialStep && !descends_from_batch_script();
}

// MPI's launchers start their daemons with srun, so of two that are as old, MPI's is the inner.
const Dialect* find_cluster_launcher() {
  const Dialect* found = nullptr;
  const auto consider = [&](const Dialect& dialect) {
    if (found == nullptr || age_of(dialect) < age_of(*found)) found = &dialect;
  };
  if (is_exported(kOpenMpi.world_size)) consider(kOpenMpi);
  // `srun --mpi=pmi2` sets PMI_SIZE too.
  if (is_exported(kMpich.world_size) && is_exported(kMpich.local_size)) consider(kMpich);
  return found == nullptr && is_slurm_task() ? &kSlurm : found;
}

// MPICH puts no name of the job in the environment. Its proxy on each host is told mpiexec's port.
std::string hydra_job(bool one_host) {
  const std::vector<pid_t> line = ancestors();
  for (const pid_t process : line) {
    const std::vector<std::string> words = command_of(process);
    const auto option = std::ranges::find(words, "--control-port");
    if (words.end() - option > 1 && words[0].ends_with("pmi_proxy")) return option[1];
  }
  if (!one_host || is_exported("MASTER_PORT")) return "";
  const auto age = static_cast<size_t>(age_of(kMpich));
  return age < line.size() ? concat(environment_variable("SLURM_JOB_ID"), '/', line[age]) : "";
}

std::string values_of(std::initializer_list<const char*> names) {
  if (std::ranges::none_of(names, is_exported)) return "";
  std::string values;
  for (const char* name : names) values += concat(environment_variable(name), '/');
  return values;
}

}  // namespace

// With `srun --preserve-env`, SLURM_NTASKS stays that of the whole job.
const char* Launcher::size_variable() const {
  constexpr const char* kOfStep = "SLURM_STEP_NUM_TASKS";
  return dialect == &kSlurm && is_exported(kOfStep) ? kOfStep : dialect->world_size;
}

std::string Launcher::job_name(bool one_host) const {
  if (dialect == &kSlurm) return values_of({"SLURM_CLUSTER_NAME", "SLURM_JOB_ID", "SLURM_STEP_ID"});
  if (dialect == &kMpich) return hydra_job(one_host);
  // The step is no part of it: mpirun starts the ranks of its own host outside the others' step.
  if (dialect == &kOpenMpi) {
    return values_of(
        {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid", "OMPI_MCA_orte_precondition_transports"});
  }
  const std::string_view run = environment_variable("TORCHELASTIC_RUN_ID");
  if (run != "none") return std::string(run);
  // That is torchrun's default. On one host, the port that it holds is as good as a name.
  const bool holds_port = environment_variable("TORCHELASTIC_USE_AGENT_STORE") == "True";
  return one_host && holds_port ? values_of({"MASTER_PORT"}) : "";
}

Launcher find_launcher() {
  const Launcher cluster{find_cluster_launcher()};
  const std::string_view rank = environment_variable(kTorchrun.rank);
  const std::string_view size = environment_variable(kTorchrun.world_size);
  if (size.empty()) return cluster;
  // Scripts export WORLD_SIZE for all that follows.
  if (rank.empty() && (cluster.dialect != nullptr || is_exported("SLURM_JOB_ID"))) return cluster;
  const Launcher torchrun{&kTorchrun};
  if (cluster.dialect == nullptr) return torchrun;
  const std::string_view tasks = environment_variable(cluster.size_variable());
  if (tasks == "1") return torchrun;

  const ptrdiff_t lead = age_of(kTorchrun) - age_of(*cluster.dialect);
  if (lead > 0) return cluster;
  if (is_exported("TORCHELASTIC_RUN_ID")) return torchrun;
  // `export RANK=$SLURM_PROCID` gives the task's own rank in a task, and 0 to all before srun.
  const bool is_stale = lead == 0 && rank == "0";
  if (size == tasks && (is_stale || rank == environment_variable(cluster.dialect->rank))) {
    return {cluster.dialect, true};
  }
  return is_stale && size == "1" ? cluster : torchrun;
}

}  // namespace firesteel::detail
