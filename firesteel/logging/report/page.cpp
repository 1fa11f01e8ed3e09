#include "firesteel/logging/report/page.h"

#include "firesteel/formats/logs/json_format.h"
#include "firesteel/io/durable_file.h"
#include "firesteel/io/growing_file.h"
#include "firesteel/io/json.h"
#include "report_assets.h"

namespace firesteel::detail {
namespace {

Value::List json_goals(const std::vector<MetricGoal>& goals) {
  Value::List items;
  items.reserve(goals.size());
  for (const auto& [metric, goal, source] : goals) {
    const Dict about{{"goal", std::string(goal_name(goal))}, {"source", std::string(source)}};
    items.emplace_back(Value::List{metric, about});
  }
  return items;
}

}  // namespace

std::filesystem::path page_path(std::string_view where, const std::filesystem::path& path) {
  if (path.extension() != ".html" && path.extension() != ".htm") {
    fail(where, "expected a path that ends with .html, got ", path);
  }
  return fixed_path(where, path);
}

void write_page(const std::filesystem::path& path, const ReportPage& page) {
  create_folder_durably(path.parent_path());
  DurableFile file(path);
  file.append(concat(
      "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
      "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
      "<title>Firesteel report</title>\n<style>\n",
      kReportStyle, "</style></head>\n<body><noscript>This report needs JavaScript.</noscript>\n",
      R"(<script id="data" type="application/json">)",
      open_log_json_list({{"live", page.live},
                          {"folder", page.folder},
                          {"goals", json_goals(page.goals)},
                          {"parameters", page.parameters},
                          {"notes", page.notes}},
                         "runs")));
  for (const RunSummary& run : page.runs)
    file.append((&run == page.runs.data() ? "" : ",") + run.json());
  file.append(concat("]}</script>\n<script>\n", kReportScript, "</script></body></html>\n"));
  file.commit();
}

}  // namespace firesteel::detail
