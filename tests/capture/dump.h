#pragma once

#include <cstdlib>
#include <fstream>
#include <map>

#include "tests/support/support.h"

namespace firesteel::testing {

/// Collects the graphs that are compiled while it lives, through FIRESTEEL_GRAPH_DUMP.
class GraphDump {
 public:
  GraphDump() { ::setenv("FIRESTEEL_GRAPH_DUMP", (folder_ / "graphs").c_str(), 1); }
  ~GraphDump() { ::unsetenv("FIRESTEEL_GRAPH_DUMP"); }
  GraphDump(const GraphDump&) = delete;
  GraphDump& operator=(const GraphDump&) = delete;

  /// The text of each graph after that pass, in the order in which they were compiled.
  std::vector<std::string> after(const std::string& pass = "remove_dead_nodes") const {
    std::map<int, std::string> numbered;
    for (const auto& file : std::filesystem::recursive_directory_iterator(folder_.path())) {
      const std::string name = file.path().filename();
      if (!name.ends_with("-" + pass + ".txt")) continue;
      std::ifstream stream(file.path());
      numbered[std::stoi(name.substr(name.find("-graph") + 6))] = {
          std::istreambuf_iterator<char>(stream), {}};
    }
    std::vector<std::string> texts;
    texts.reserve(numbered.size());
    for (auto& item : numbered) texts.push_back(std::move(item.second));
    return texts;
  }

 private:
  TemporaryFolder folder_;
};

}  // namespace firesteel::testing
