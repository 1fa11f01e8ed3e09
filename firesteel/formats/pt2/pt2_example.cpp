#include "firesteel/formats/pt2/pt2_example.h"

#include <set>

#include "firesteel/formats/torch/pickle.h"

namespace firesteel::detail::pt2 {
namespace {

constexpr uint64_t kMostExampleBytes = 1 << 20;

// The places in the pickle of the example's tensors, in the order of the inputs.
void add_example_tensors(const Pickle& pickle, uint32_t place, size_t depth, uint64_t& budget,
                         std::vector<uint32_t>& tensors) {
  if (place == 0 || depth == kMaxNesting || budget == 0) return;
  --budget;
  const PickleNode& node = pickle[place];
  if (node.kind == PickleNode::Kind::object && node.name.starts_with("_rebuild_"))
    return tensors.push_back(place);
  for (const uint32_t part : {node.arguments, node.state})
    add_example_tensors(pickle, part, depth + 1, budget, tensors);
  for (size_t i = 0; i < node.items.size() && budget > 0; ++i)
    add_example_tensors(pickle, node.items[i], depth + 1, budget, tensors);
}

// The example is a file of torch.save, whose first member is its pickle, and is not compressed.
std::vector<uint32_t> example_tensors(std::string_view start) {
  constexpr size_t kHeaderBytes = 30;
  if (!is_zip(start)) return {};
  const size_t header =
      kHeaderBytes + number_at<uint16_t>(start, 26) + number_at<uint16_t>(start, 28);
  std::vector<uint32_t> tensors;
  try {
    const Pickle pickle = parse_pickle(start.substr(std::min(header, start.size())));
    uint64_t budget = kMostExampleBytes;
    add_example_tensors(pickle, pickle.root, 0, budget, tensors);
  } catch (const Error&) {
    return {};  // The model runs without its example.
  }
  return tensors;
}

}  // namespace

void find_merged_inputs(graph::ModelGraph& graph, const Pt2Archive& archive,
                        const std::string& program) {
  const std::string name = "data/sample_inputs/" + program + ".pt";
  if (!archive.has(name)) return;
  const std::vector<uint32_t> places = example_tensors(archive.start(name, kMostExampleBytes));
  std::vector<size_t> inputs;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    if (graph.inputs[i].dtype != c10::ScalarType::Undefined) inputs.push_back(i);
  }
  if (places.size() != inputs.size()) return;

  std::set<graph::Slot> read;
  const auto note = [&](const std::vector<graph::ModelArgument>& arguments) {
    for (const graph::ModelArgument& one : arguments)
      one.for_each_slot([&](graph::Slot slot) { read.insert(slot); });
  };
  for (const graph::ModelNode& node : graph.body.nodes) {
    if (node.kind != graph::NodeKind::scalar) note(node.arguments);
  }
  note(graph.body.outputs);
  const auto is_read = [&](size_t i) { return read.contains(graph.inputs[inputs[i]].value.slot); };

  std::map<uint32_t, size_t> read_for_place;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (is_read(i)) read_for_place[places[i]] = inputs[i];
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_read(i) && read_for_place.contains(places[i]))
      graph.merged_inputs.emplace_back(inputs[i], read_for_place[places[i]]);
  }
}

}  // namespace firesteel::detail::pt2
