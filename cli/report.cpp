#include <CLI/CLI.hpp>
#include <iostream>

#include "cli/commands.h"
#include "firesteel/logging/html_report.h"

namespace firesteel::cli {

void add_report_command(CLI::App& app) {
  struct Arguments {
    std::vector<std::string> runs;
    std::string output;
  };
  const auto arguments = std::make_shared<Arguments>();
  CLI::App* command =
      app.add_subcommand("report", "Write the HTML report of a run, or compare runs");
  command->footer("Example: firesteel report runs/cpu runs/xla --output both.html");
  command->add_option("DIR", arguments->runs, "A run's folder, or its JSON Lines or CSV file")
      ->required();
  command->add_option("-o,--output", arguments->output,
                      "The page to write; by default DIR/report.html for one folder, and "
                      "otherwise report.html");
  command->callback([arguments] {
    const std::vector<std::filesystem::path> runs(arguments->runs.begin(), arguments->runs.end());
    const bool one_folder = runs.size() == 1 && std::filesystem::is_directory(runs[0]);
    std::filesystem::path page = arguments->output;
    if (page.empty()) page = one_folder ? runs[0] / "report.html" : "report.html";
    write_report(runs, page);
    std::cout << page.string() << '\n';
  });
}

}  // namespace firesteel::cli
