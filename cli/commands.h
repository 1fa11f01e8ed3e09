#pragma once

namespace CLI {
class App;
}

namespace firesteel::cli {

// Each function adds one subcommand, whose callback does the work. A callback reports a failure by
// throwing.

void add_checkpoint_command(CLI::App& app);
void add_device_commands(CLI::App& app);
void add_export_command(CLI::App& app);
void add_launch_command(CLI::App& app);
void add_report_command(CLI::App& app);
void add_train_command(CLI::App& app);

}  // namespace firesteel::cli
