#include "firesteel/io/launch/placement.h"

#include <unistd.h>

#include <algorithm>
#include <optional>

#include "firesteel/core/error.h"
#include "firesteel/io/input_file.h"
#include "firesteel/io/launch/launcher.h"
#include "firesteel/io/number_text.h"
#include "firesteel/io/process/command_line.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail {
namespace {

using Hosts = Placement::Hosts;

constexpr int kLargestWorld = 1 << 20;

template <class T>
std::optional<T> number_variable(const char* name, T least, T most) {
  const auto text = optional_variable(name);
  if (!text) return std::nullopt;
  const auto value = parse_number<T>(*text);
  if (!value || !(*value >= least && *value <= most)) {
    fail(kStartUp, "expected ", name, " to be a number from ", least, " to ", most, ", got ",
         in_quotes(*text));
  }
  return value;
}

std::optional<int> count_variable(const char* name) {
  return number_variable(name, 1, kLargestWorld);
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

Hosts count_hosts(const Dialect& dialect, int world_size) {
  if (&dialect == &kSlurm) {
    auto nodes = count_variable("SLURM_STEP_NUM_NODES");
    if (!nodes) nodes = count_variable("SLURM_JOB_NUM_NODES");
    if (nodes) return *nodes == 1 ? Hosts::one : Hosts::several;
  } else if (const auto here = count_variable(dialect.local_size)) {
    return *here == world_size ? Hosts::one : Hosts::several;
  }
  return Hosts::unknown;
}

// `word` with '#' for each number that could be a rank.
std::string without_ranks(std::string_view word, int world_size) {
  constexpr std::string_view kDigits = "0123456789";
  std::string masked;
  while (!word.empty()) {
    const size_t digits = std::min(word.find_first_not_of(kDigits), word.size());
    const int number = parse_number<int>(word.substr(0, digits)).value_or(world_size);
    const size_t taken = std::max<size_t>(digits, 1);
    masked += number < world_size ? "#" : word.substr(0, taken);
    word.remove_prefix(taken);
  }
  return masked;
}

JobIdentity identify_job(const Launcher& launcher, bool one_host, int world_size) {
  const std::string name =
      launcher.job_name(one_host) + optional_variable("FIRESTEEL_JOB_ID").value_or("");
  JobIdentity job;
  if (!name.empty()) job.name = text_digest(name);
  // RANK may equal the task's by chance, in a job whose other ranks go by RANK alone.
  if (name.empty() || launcher.is_copied)
    job.command = command_digest(command_of(getpid()), world_size);
  return job;
}

// Below the range that the kernel hands out. Of 64 jobs on a host, two have the same first port one
// time in seven, so each has more.
std::vector<uint16_t> ports_for(const JobIdentity& job) {
  constexpr uint64_t kFirstPort = 15000;
  constexpr uint64_t kPorts = 14000;
  std::vector<uint16_t> ports;
  for (int choice = 0; choice < 4; ++choice) {
    const uint64_t digest =
        text_digest(concat(choice, ' ', job.name != 0 ? job.name : job.command));
    ports.push_back(kFirstPort + digest % kPorts);
  }
  return ports;
}

std::string host_of_rank_0(const Dialect& dialect) {
  if (auto address = optional_variable("MASTER_ADDR")) {
    const bool in_brackets = address->starts_with('[') && address->ends_with(']');
    return in_brackets ? address->substr(1, address->size() - 2) : *address;
  }
  auto nodes = &dialect == &kSlurm ? optional_variable("SLURM_STEP_NODELIST") : std::nullopt;
  if (!nodes) nodes = optional_variable("SLURM_JOB_NODELIST");
  if (!nodes) {
    fail(kStartUp, "the job spans several hosts, so set MASTER_ADDR to the host of rank 0");
  }
  return first_host(*nodes);
}

void find_meeting_point(const Launcher& launcher, Placement& found) {
  const bool has_address = optional_variable("MASTER_ADDR").has_value();
  const auto port = number_variable<uint16_t>("MASTER_PORT", 1, 65535);
  const bool is_torchrun = launcher.dialect == &kTorchrun;
  if (is_torchrun && !(has_address && port)) {
    fail(kStartUp, "WORLD_SIZE is ", found.world_size, ", so MASTER_ADDR and MASTER_PORT are",
         " needed too; torchrun and `firesteel launch` set them");
  }
  const bool stays_inside = found.hosts == Hosts::one && !(launcher.is_copied && has_address);
  found.address = stays_inside ? kLoopback : host_of_rank_0(*launcher.dialect);
  if (found.hosts == Hosts::unknown && is_loopback(found.address)) found.hosts = Hosts::one;
  if (found.hosts == Hosts::one && found.address == "localhost") found.address = kLoopback;

  if (is_torchrun && optional_variable("TORCHELASTIC_USE_AGENT_STORE") == "True") {
    found.store_address = host_of_rank_0(kTorchrun);
    found.store_port = *port;
    return;
  }
  found.ports = port ? std::vector{*port} : ports_for(found.job);
  if (is_torchrun && environment_variable("TORCHELASTIC_RUN_ID").starts_with(kOwnRunPrefix)) {
    found.store_address = kLoopback;
    found.store_port = number_variable<uint16_t>("FIRESTEEL_STORE_PORT", 1, 65535).value_or(0);
  }
}

std::string advice_for(const Launcher& launcher, const Placement& found) {
  std::string advice = concat(launcher.size_variable(), " is ", found.world_size, ". ");
  if (launcher.dialect == &kSlurm && optional_variable("SLURM_PTY_PORT")) {
    advice += concat("`srun --pty` gives a terminal to its first task only, so what is typed there",
                     " starts one rank. Start all with `srun --overlap -n ", found.world_size,
                     " PROGRAM` or `firesteel launch`. ");
  } else if (found.hosts == Hosts::one && launcher.dialect == &kTorchrun &&
             !optional_variable(kTorchrun.local_size)) {
    advice += "MASTER_ADDR is loopback: for several hosts, give all the address of rank 0's. ";
  } else if (found.hosts == Hosts::several && found.rank > 0 && is_loopback(found.address)) {
    advice += "Every host but rank 0's needs that one's address, and not loopback. ";
  }
  return advice + "To run alone, set FIRESTEEL_DISTRIBUTED=off";
}

Placement read_placement() {
  const std::string mode = optional_variable("FIRESTEEL_DISTRIBUTED").value_or("on");
  if (mode != "on" && mode != "off") {
    fail(kStartUp, "expected FIRESTEEL_DISTRIBUTED to be on or off, got ", in_quotes(mode));
  }
  const Launcher launcher = mode == "off" ? Launcher{} : find_launcher();
  Placement found;
  if (launcher.dialect == nullptr) return found;
  const Dialect& dialect = *launcher.dialect;
  found.world_size = count_variable(launcher.size_variable()).value_or(1);
  if (found.world_size == 1) return found;

  const int last = found.world_size - 1;
  const auto rank = number_variable(dialect.rank, 0, last);
  if (!rank) fail(kStartUp, dialect.world_size, " is set, and ", dialect.rank, " is not");
  found.rank = *rank;
  found.hosts = count_hosts(dialect, found.world_size);
  if (found.hosts != Hosts::one) found.node = optional_variable(dialect.node).value_or("");
  found.job = identify_job(launcher, found.hosts == Hosts::one, found.world_size);
  find_meeting_point(launcher, found);
  // One host's users may well run the same command. Across hosts, a user's number can differ.
  if (found.job.command != 0 && found.hosts == Hosts::one && is_loopback(found.address)) {
    found.job.command = text_digest(concat(found.job.command, ' ', getuid()));
  }
  found.local_rank =
      number_variable(dialect.local_rank, 0, last).value_or(is_loopback(found.address) ? *rank : 0);
  if (const auto seconds = number_variable("FIRESTEEL_TIMEOUT", 1.0, 1e6)) {
    found.timeout = std::chrono::duration<double>(*seconds);
  }
  found.advice = advice_for(launcher, found);
  return found;
}

}  // namespace

const Placement& placement() {
  static const Placement found = read_placement();
  return found;
}

// FNV-1a.
uint64_t text_digest(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char letter : text) hash = (hash ^ letter) * 0x100000001b3;
  return std::max<uint64_t>(hash, 1);
}

uint64_t command_digest(const std::vector<std::string>& command, int world_size) {
  const auto names_a_rank = [](std::string_view option) {
    return option == "--rank" || option.ends_with("local-rank") || option.ends_with("local_rank") ||
           option.ends_with("node-rank") || option.ends_with("node_rank");
  };
  std::string text(environment_variable("SLURM_JOB_ID"));
  for (size_t i = 0; i < command.size(); ++i) {
    const std::string_view word = command[i];
    const std::string_view value = word.substr(word.find('=') + 1);
    const std::string_view option = value != word ? word.substr(0, word.find('='))
                                    : i > 0       ? std::string_view(command[i - 1])
                                                  : "";
    text += '\0';
    if (i == 0) {
      text += word.substr(word.rfind('/') + 1);
    } else if (value.starts_with('/') || value.starts_with("cuda:") || names_a_rank(option)) {
      text += without_ranks(word, world_size);
    } else {
      text += word;
    }
  }
  return text_digest(text);
}

bool is_loopback(std::string_view address) {
  const bool is_numeric = address.find_first_not_of("0123456789.") == std::string_view::npos;
  return address == "localhost" || address == "::1" || (is_numeric && address.starts_with("127."));
}

}  // namespace firesteel::detail
