#include "firesteel/core/placement.h"

#include <unistd.h>

#include <charconv>
#include <limits>
#include <optional>

#include "firesteel/core/environment.h"
#include "firesteel/core/error.h"
#include "firesteel/core/planning.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kStartUp = "Distributed start-up";
constexpr const char* kLoopback = "127.0.0.1";

std::optional<std::string> variable(const char* name) {
  const std::string_view value = environment_variable(name);
  return value.empty() ? std::nullopt : std::optional<std::string>(value);
}

template <class T>
std::optional<T> number_variable(const char* name, T least, T most) {
  const auto text = variable(name);
  if (!text) return std::nullopt;
  T value{};
  const auto [end, error] = std::from_chars(text->data(), text->data() + text->size(), value);
  if (error != std::errc() || *end != '\0' || !(value >= least && value <= most)) {
    fail(kStartUp, "expected ", name, " to be a number from ", least, " to ", most, ", got '",
         *text, "'");
  }
  return value;
}

std::optional<int> count_variable(const char* name) {
  return number_variable(name, 1, std::numeric_limits<int>::max());
}

/// The names under which a launcher says each thing.
struct Dialect {
  const char* rank;
  const char* world_size;
  const char* local_rank;
  const char* local_size;
  const char* node;
};

constexpr Dialect kTorchrun{"RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE", "GROUP_RANK"};
constexpr Dialect kOpenMpi{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
                           "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE", ""};
constexpr Dialect kMpich{"PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS", ""};
constexpr Dialect kSlurm{"SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID", "", "SLURM_NODEID"};

// A batch script and the shell of salloc have the variables of the whole job, and are one process.
bool is_slurm_task() {
  constexpr int64_t kFirstSpecialStep = 0xFFFFFFF0;
  const auto step = number_variable<int64_t>("SLURM_STEP_ID", 0, 0xFFFFFFFF);
  if (step ? *step >= kFirstSpecialStep : variable("ENVIRONMENT") == "BATCH") return false;
  return variable(kSlurm.rank) && variable(kSlurm.world_size);
}

// The innermost launcher first: torchrun may run under mpirun, and both under Slurm.
const Dialect* find_dialect() {
  if (variable(kTorchrun.world_size)) return &kTorchrun;
  if (variable(kOpenMpi.world_size)) return &kOpenMpi;
  if (variable(kMpich.world_size) && variable(kMpich.local_size)) return &kMpich;
  return is_slurm_task() ? &kSlurm : nullptr;
}

// "gpu[03-05,9]-ib[1-2],cpu1" gives "gpu03-ib1".
std::string first_host(std::string_view list) {
  std::string host;
  while (!list.empty() && list.front() != ',') {
    if (list.front() != '[') {
      host += list.front();
      list.remove_prefix(1);
      continue;
    }
    const size_t close = list.find(']');
    if (close == std::string_view::npos) fail(kStartUp, "Slurm's list of nodes lacks a ']'");
    host += list.substr(1, list.find_first_of("-,]") - 1);
    list.remove_prefix(close + 1);
  }
  return host;
}

// The same in all processes of a job, and below the range that the kernel hands out.
uint16_t port_for_job(const Dialect& dialect) {
  constexpr uint32_t kFirstPort = 15000;
  constexpr uint32_t kPorts = 14000;
  std::string job;
  for (const char* name : {"SLURM_JOB_ID", "SLURM_STEP_ID", "PMIX_NAMESPACE"}) {
    job += variable(name).value_or("") + '.';
  }
  uint32_t hash = &dialect == &kMpich && !variable("MASTER_ADDR") ? getppid() : 0;
  for (const unsigned char letter : job) hash = hash * 31 + letter;
  return kFirstPort + hash % kPorts;
}

void find_meeting_point(const Dialect& dialect, Placement& found) {
  auto address = variable("MASTER_ADDR");
  const auto port = number_variable("MASTER_PORT", 1, 65535);
  if (&dialect == &kTorchrun && !(address && port)) {
    fail(kStartUp, "WORLD_SIZE is ", found.world_size, ", so MASTER_ADDR and MASTER_PORT are",
         " needed too; torchrun and `firesteel launch` set them");
  }
  found.launcher_has_store =
      &dialect == &kTorchrun && variable("TORCHELASTIC_USE_AGENT_STORE") == "True";
  if (found.single_host && !found.launcher_has_store) address = kLoopback;
  if (!address && &dialect == &kSlurm) {
    const auto nodes = variable("SLURM_STEP_NODELIST");
    address = first_host(nodes ? *nodes : variable("SLURM_JOB_NODELIST").value_or(""));
  }
  found.address = address.value_or("");
  if (found.address.empty()) {
    fail(kStartUp, "the job spans several hosts, so set MASTER_ADDR to the host of rank 0");
  }
  found.port = port ? *port : port_for_job(dialect);
}

Placement read_placement() {
  const std::string mode = variable("FIRESTEEL_DISTRIBUTED").value_or("on");
  if (mode != "on" && mode != "off") {
    fail(kStartUp, "expected FIRESTEEL_DISTRIBUTED to be on or off, got '", mode, "'");
  }
  const Dialect* dialect = mode == "off" || is_planning() ? nullptr : find_dialect();
  Placement found;
  if (dialect == nullptr) return found;
  found.world_size = count_variable(dialect->world_size).value_or(1);
  if (found.world_size == 1) return found;

  const int last = found.world_size - 1;
  const auto rank = number_variable(dialect->rank, 0, last);
  if (!rank) fail(kStartUp, dialect->world_size, " is set, and ", dialect->rank, " is not");
  found.rank = *rank;
  found.node = variable(dialect->node).value_or("");
  if (dialect == &kSlurm) {
    const auto nodes = count_variable("SLURM_STEP_NUM_NODES");
    found.single_host = (nodes ? nodes : count_variable("SLURM_JOB_NUM_NODES")) == 1;
  } else {
    found.single_host = count_variable(dialect->local_size) == found.world_size;
  }
  find_meeting_point(*dialect, found);
  found.single_host |= is_loopback(found.address);
  found.local_rank =
      number_variable(dialect->local_rank, 0, last).value_or(found.single_host ? *rank : 0);
  if (const auto seconds = number_variable("FIRESTEEL_TIMEOUT", 1.0, 1e6)) {
    found.timeout = std::chrono::duration<double>(*seconds);
  }
  return found;
}

}  // namespace

const Placement& placement() {
  static const Placement found = read_placement();
  return found;
}

bool is_loopback(std::string_view address) {
  return address == "localhost" || address.starts_with("127.");
}

}  // namespace firesteel::detail
