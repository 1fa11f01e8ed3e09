#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <iostream>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/table.h"
#include "firesteel/core/text.h"
#include "firesteel/formats/logs/json_format.h"
#include "firesteel/io/number_text.h"
#include "firesteel/logging/report/comparison.h"

namespace firesteel::cli {
namespace {

constexpr size_t kRunsShownUnasked = 20;
constexpr size_t kMostParameterColumns = 30;
constexpr size_t kWidestParameter = 60;

struct ReportArguments {
  std::vector<std::string> runs;
  std::string output;
  std::optional<std::string> metric;
  std::string goal;
  bool json = false;
};

// As in the logs, a number that is not finite goes by its name.
nlohmann::json logged_number(double value) {
  return std::isfinite(value) ? nlohmann::json(value) : nlohmann::json(detail::short_number(value));
}

nlohmann::json logged_parameter(const Value& value) {
  if (value.kind() == Value::Kind::string) return value.as<std::string>();
  if (value.kind() == Value::Kind::boolean) return value.as<bool>();
  if (value.kind() == Value::Kind::integer) return value.as<int64_t>();
  return logged_number(value.as<double>());
}

void print_ranking_as_json(const detail::Comparison& comparison, const std::string& page) {
  using Json = nlohmann::json;
  const std::set<std::string> differing(comparison.parameters.begin(), comparison.parameters.end());
  Json runs = Json::array();
  for (const auto& [run, best, last, rank] : comparison.ranking) {
    Json parameters = Json::object();
    for (const auto& [name, value] : run->parameters()) {
      if (differing.contains(name)) parameters[name] = logged_parameter(value);
    }
    runs.push_back({{"rank", rank ? Json(*rank) : Json()},
                    {"name", run->name},
                    {"log", comparison.logs[run - comparison.runs.data()].string()},
                    {"status", run->status.empty() ? Json() : Json(run->status)},
                    {"best", best ? Json(best->value) : Json()},
                    {"step", best ? Json(best->step) : Json()},
                    {"last", last ? logged_number(*last) : Json()},
                    {"parameters", std::move(parameters)}});
  }
  const auto& by = comparison.ranked_by;
  const Json document{{"page", page},
                      {"metric", by ? Json(by->metric) : Json()},
                      {"goal", by ? Json(detail::goal_name(by->goal)) : Json()},
                      {"goal_from", by ? Json(by->source) : Json()},
                      {"parameters", comparison.parameters},
                      {"runs", std::move(runs)},
                      {"left_out", comparison.notes}};
  std::cout << document.dump(2, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace) << '\n';
}

std::string shortened(std::string_view text) {
  const std::string shown = detail::printable(text);
  const std::string_view start = detail::fit_columns(shown, kWidestParameter);
  return start.size() < shown.size() ? std::string(start) + "..." : shown;
}

std::string parameter_cell(const Value* value) {
  if (value == nullptr) return "-";
  if (value->kind() != Value::Kind::string) return logged_parameter(*value).dump();
  const std::string& text = value->as<std::string>();
  return text.empty() || text == "-" ? '"' + text + '"' : shortened(text);
}

// Six digits, since the best runs of a sweep often agree in four.
std::string value_cell(double value) {
  return std::isfinite(value) ? detail::concat(value) : detail::short_number(value);
}

void print_ranking(const detail::Comparison& comparison, size_t most_runs) {
  if (const auto& by = comparison.ranked_by) {
    std::cout << "Ranked by the " << (by->goal == Goal::maximize ? "highest " : "lowest ")
              << detail::printable(by->metric)
              << (by->source == "name" ? ", as its name suggests.\n" : ".\n");
  } else {
    std::cout << "Not ranked, as no metric's goal is known; add --rank METRIC --goal GOAL.\n";
  }
  const auto parameters = std::span(comparison.parameters)
                              .first(std::min(comparison.parameters.size(), kMostParameterColumns));
  const auto ranking =
      std::span(comparison.ranking).first(std::min(comparison.ranking.size(), most_runs));
  Table rows{{"RANK", "RUN", "BEST", "STEP", "LAST", "STATUS"}};
  for (const std::string& name : parameters) rows[0].push_back(shortened(name));
  for (const auto& [run, best, last, rank] : ranking) {
    rows.push_back({rank ? std::to_string(*rank) : "-", run->name,
                    best ? value_cell(best->value) : "-", best ? std::to_string(best->step) : "-",
                    last ? value_cell(*last) : "-", run->status.empty() ? "-" : run->status});
    for (const std::string& name : parameters)
      rows.back().push_back(parameter_cell(run->parameters().find(name)));
  }
  print_table(rows);
  if (const size_t more = comparison.ranking.size() - ranking.size(); more > 0)
    std::cout << "Runs not shown: " << more << "; --rank METRIC shows all.\n";
  if (const size_t more = comparison.parameters.size() - parameters.size(); more > 0)
    std::cout << "Parameters not shown: " << more << "; --json shows all.\n";
}

void run_report(const ReportArguments& given) {
  const std::vector<std::filesystem::path> runs(given.runs.begin(), given.runs.end());
  std::error_code ignored;
  const bool one_folder = runs.size() == 1 && std::filesystem::is_directory(runs[0], ignored);
  std::filesystem::path page = given.output;
  if (page.empty()) page = one_folder ? runs[0] / "report.html" : "report.html";
  detail::RankingChoice choice{.metric = given.metric};
  if (!given.goal.empty()) choice.goal = given.goal == "maximize" ? Goal::maximize : Goal::minimize;

  const detail::Comparison comparison = detail::compare_runs(runs, page, choice);
  if (given.json) return print_ranking_as_json(comparison, page);
  // A script gets the path alone, as in `xdg-open $(firesteel report runs)`.
  const bool is_terminal = ::isatty(STDOUT_FILENO) == 1;
  if (given.metric) {
    print_ranking(comparison, SIZE_MAX);
  } else if (is_terminal && comparison.runs.size() > 1) {
    print_ranking(comparison, kRunsShownUnasked);
  }
  std::cout << (is_terminal ? detail::printable(page.string()) : page.string()) << '\n';
}

}  // namespace

void add_report_command(CLI::App& app) {
  const auto given = std::make_shared<ReportArguments>();
  CLI::App* command =
      app.add_subcommand("report", "Write the HTML report of a run, or rank and compare runs");
  command->footer("Example: firesteel report runs/sweep --rank test/accuracy");
  command
      ->add_option("DIR", given->runs,
                   "A folder that has runs at any depth, or a run's JSON Lines or CSV file")
      ->required();
  command->add_option("-o,--output", given->output,
                      "The page to write; by default DIR/report.html for one folder, and "
                      "otherwise report.html");
  CLI::Option* rank =
      command->add_option("--rank", given->metric, "Print the runs by this metric's best value")
          ->type_name("METRIC");
  command
      ->add_option("--goal", given->goal, "Which way that metric is better; by default its own way")
      ->check(CLI::IsMember({"maximize", "minimize"}))
      ->needs(rank);
  command->add_flag("--json", given->json, "Print one JSON document");
  command->callback([given] { run_report(*given); });
}

}  // namespace firesteel::cli
