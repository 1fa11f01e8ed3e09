// What `firesteel report` does with a log: it reads, thins and ranks it, and writes it as JSON.

#include <cstdlib>
#include <nlohmann/json.hpp>
#include <sstream>

#include "firesteel/logging/report/log_reader.h"
#include "firesteel/logging/report/ranking.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace firesteel::detail;
  std::istringstream log(std::string(reinterpret_cast<const char*>(data), size));
  std::vector<RunSummary> runs(3);
  try {
    runs[0] = runs[1] = read_log(log).run;
  } catch (const firesteel::Error&) {
    return 0;
  }
  runs[1].thin(1);
  for (const RunSummary& run : runs) {
    const std::string json = run.json();
    if (!nlohmann::json::accept(json) || json.find('<') != std::string::npos) std::abort();
  }
  // A run and its thinned copy tie, and have the same parameters.
  if (!differing_parameters(runs).empty()) std::abort();
  for (const MetricGoal& goal : known_goals(runs)) {
    const std::vector<RankedRun> ranked = rank_runs(runs, goal);
    if (ranked[0].rank != ranked[1].rank || ranked[2].run != &runs[2]) std::abort();
  }
  return 0;
}
