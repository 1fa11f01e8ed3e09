#include <unistd.h>

#include <array>
#include <atomic>
#include <filesystem>

#include "firesteel/core/error.h"
#include "firesteel/graph/passes/passes.h"
#include "firesteel/graph/printer.h"
#include "firesteel/graph/verifier.h"
#include "firesteel/io/durable_file.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail::graph {
namespace {

constexpr std::array kPasses{
    Pass{"cut_before_update", cut_before_update},
    Pass{"drop_unused_outputs", drop_unused_outputs},
    Pass{"merge_repeated_nodes", merge_repeated_nodes},
    Pass{"remove_dead_nodes", remove_dead_nodes},
};

// The ranks of a run share the folder, so a file's name has the process id.
void dump(const Graph& graph, int number, int position, std::string_view maker) {
  const std::filesystem::path folder = environment_variable("FIRESTEEL_GRAPH_DUMP");
  if (folder.empty()) return;
  std::error_code ignored;  // The write below gives the reason.
  std::filesystem::create_directories(folder, ignored);
  const std::string name = concat(::getpid(), "-graph", number, '-', position, '-', maker, ".txt");
  try {
    write_file_atomically(folder / name, to_text(graph));
  } catch (const Error& error) {
    if (position == 0) warn("FIRESTEEL_GRAPH_DUMP: ", error.what());
  }
}

}  // namespace

Graph run_passes(Graph graph, const PassOptions& options) {
  static std::atomic<int> graphs = 0;
  const int number = ++graphs;
  int position = 0;
  // The dump comes first, so that it shows a graph that the verifier refuses.
  const auto inspect = [&](std::string_view maker) {
    dump(graph, number, position++, maker);
    verify(graph, maker);
  };
  inspect("trace");
  for (const Pass& pass : kPasses) {
    pass.run(graph, options);
    inspect(pass.name);
  }
  return graph;
}

}  // namespace firesteel::detail::graph
