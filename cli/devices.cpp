// The commands about devices. They share a file, since each file that includes CLI11 is slow to
// build.

#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/commands.h"
#include "cli/device_reports.h"
#include "cli/program_words.h"
#include "firesteel/backends/xla/gpu/models.h"
#include "firesteel/backends/xla/tpu/generations.h"
#include "firesteel/core/error.h"

namespace firesteel::cli {
namespace {

template <auto parse>
std::string problem_of(const std::string& text) {
  try {
    parse(text);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

void add_device_commands(CLI::App& app) {
  struct Arguments {
    bool json = false;
    PlanOptions plan;
    std::string slice;
    std::vector<std::string> slices;
    std::vector<std::string> gpus;
    std::vector<std::string> command;
  };
  const auto given = std::make_shared<Arguments>();
  const auto add = [&](const char* name, const char* help, const std::string& example) {
    CLI::App* const command = app.add_subcommand(name, help);
    command->footer("Example: firesteel " + example);
    command->add_flag("--json", given->json, "Print one JSON document");
    return command;
  };

  CLI::App* const devices =
      add("devices", "Show the devices, and how full each core is", "devices --tpu v5e-4");
  CLI::Option* const slice =
      devices
          ->add_option("--tpu", given->slice,
                       "Describe a slice that need not be here, such as v5e-4")
          ->check(problem_of<detail::parse_slice>);
  devices->add_option("--gpu", given->slice, "Describe GPUs that need not be here, such as h100-8")
      ->check(problem_of<detail::parse_gpus>)
      ->excludes(slice);
  devices->callback([given] { print_devices(given->slice, given->json); });

  CLI::App* const plan =
      add("plan", "Compile a program's training step for TPUs or GPUs, without one",
          "plan --tpu v5e-1,v6e-1 -- fashion_mnist --device auto");
  plan->add_option("--tpu", given->slices, "Slices, such as v5e-1,v6e-1")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(problem_of<detail::parse_slice>);
  plan->add_option("--gpu", given->gpus,
                   "a100, a100-40gb, h100, h200 or b200, and how many, such as a100-1,h100-8")
      ->delimiter(',')
      ->allow_extra_args(false)
      ->check(problem_of<detail::parse_gpus>);
  plan->add_flag("--replicas", given->plan.replicas,
                 "Split each batch among all devices of the slice, or all the GPUs");
  add_program(*plan, given->command);
  plan->callback([given] {
    std::vector<std::string> targets = given->slices;
    targets.insert(targets.end(), given->gpus.begin(), given->gpus.end());
    if (targets.empty()) throw CLI::RequiredError("--tpu or --gpu");
    print_plans(targets, given->command, given->plan, given->json);
  });

  add("ops", "List the operators that the XLA device runs itself", "ops --json")->callback([given] {
    print_operators(given->json);
  });
}

}  // namespace firesteel::cli
