#include "firesteel/distributed/launch.h"

#include <CLI/CLI.hpp>
#include <cstdlib>

#include "cli/commands.h"
#include "cli/program_words.h"
#include "firesteel/core/error.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::cli {

void add_launch_command(CLI::App& app) {
  struct Arguments {
    distributed::LaunchOptions options;
    std::string replicas;
    std::optional<double> timeout;
    std::vector<std::string> program;
  };
  const auto arguments = std::make_shared<Arguments>();
  distributed::LaunchOptions& options = arguments->options;
  CLI::App* command =
      app.add_subcommand("launch", "Run a program on several processes, or on several XLA devices");
  CLI::Option* nproc = command->add_option("--nproc,--nproc-per-node", options.nproc_per_node,
                                           "Start this many processes on this host");
  CLI::Option* nnodes =
      command->add_option("--nnodes", options.nnodes, "The hosts, each with a launcher of its own");
  CLI::Option* replicas =
      command
          ->add_option("--replicas", arguments->replicas,
                       "Start one process that drives this many XLA devices, or all")
          ->check(CLI::Range(1, 1 << 16) | CLI::IsMember({"all"}))
          ->option_text("N|all")
          ->excludes(nproc, nnodes);
  command->add_option("--node-rank", options.node_rank, "Which host this is, from 0");
  command->add_option("--master-addr", options.master_addr, "The address of host 0");
  command->add_option("--master-port", options.master_port,
                      "Its port; by default a free one, or 29500 for several hosts");
  command->add_option("--max-restarts", options.max_restarts,
                      "How often to start all processes again after one has failed");
  command->add_option("--timeout", arguments->timeout,
                      "The seconds that a rank waits for the others; 600 by default");
  add_program(*command, arguments->program);

  command->footer("Example: firesteel launch --nproc 2 -- fashion_mnist --epochs 1");

  command->callback([arguments, nproc, replicas] {
    if (nproc->empty() && replicas->empty()) throw CLI::RequiredError("--nproc or --replicas");
    if (arguments->timeout) arguments->options.timeout.emplace(*arguments->timeout);
    try {
      detail::check_launch("launch", arguments->options);
    } catch (const Error& error) {
      throw CLI::ValidationError(error.what());
    }
    std::vector<std::string> variables;
    if (!replicas->empty()) {
      variables.push_back(detail::concat("FIRESTEEL_REPLICAS=", arguments->replicas));
      if (arguments->replicas != "all" && !detail::optional_variable("CPU_NUM_DEVICES")) {
        variables.push_back(detail::concat("CPU_NUM_DEVICES=", arguments->replicas));
      }
    }
    const int status = detail::launch(arguments->program, arguments->options, variables);
    if (status != 0) throw CLI::RuntimeError(status);
  });
}

}  // namespace firesteel::cli
