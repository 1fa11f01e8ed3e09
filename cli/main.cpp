#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/commands.h"
#include "cli/program_words.h"
#include "firesteel/core/error.h"
#include "firesteel/core/text.h"

namespace {

constexpr int kFailure = 1;
constexpr int kWrongCall = 2;

int run_command(int argc, char** argv) {
  CLI::App app("Trains and exports models, and launches, plans and inspects runs of Firesteel.",
               "firesteel");
  app.set_version_flag("--version", FIRESTEEL_VERSION);
  app.require_subcommand(1);
  firesteel::cli::add_train_command(app);
  firesteel::cli::add_export_command(app);
  firesteel::cli::add_device_commands(app);
  firesteel::cli::add_checkpoint_command(app);
  firesteel::cli::add_launch_command(app);
  firesteel::cli::add_report_command(app);
  app.footer("Example: firesteel plan --help");
  try {
    firesteel::cli::parse_arguments(app, argc, argv);
  } catch (const CLI::RuntimeError& exit) {
    return exit.get_exit_code();
  } catch (const CLI::ParseError& error) {
    std::ostringstream complaint;  // It quotes the arguments.
    const int status = app.exit(error, std::cout, complaint);
    std::cerr << firesteel::detail::printable_lines(complaint.str());
    return status == 0 ? 0 : kWrongCall;
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const int status = run_command(argc, argv);
    if (!std::cout.flush()) throw firesteel::Error("cannot write to the standard output");
    return status;
  } catch (const std::exception& error) {
    std::cerr << "firesteel: "
              << firesteel::detail::printable_lines(firesteel::detail::message_of(error)) << '\n';
    return kFailure;
  }
}
