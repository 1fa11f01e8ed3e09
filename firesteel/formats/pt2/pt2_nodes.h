#pragma once

#include <array>

#include "firesteel/formats/pt2/pt2_arguments.h"
#include "firesteel/formats/pt2/pt2_layers.h"
#include "firesteel/formats/pt2/pt2_types.h"

namespace firesteel::detail::pt2 {

struct RegionForm {
  std::string_view name;
  graph::NodeKind kind;
  /// What it is given: `g` is a graph, `l` a list, `v` any other value, and `-` a value that a run
  /// does not need. With `*`, any number of operands follow.
  std::string_view form;
};

inline constexpr auto kRegionForms = std::to_array<RegionForm>({
    {"wrap_with_set_grad_enabled", graph::NodeKind::grad_mode, "vg*"},
    {"wrap_with_autocast", graph::NodeKind::autocast, "vvv-g*"},
    {"invoke_subgraph", graph::NodeKind::subgraph, "g-*"},
    {"cond", graph::NodeKind::cond, "vggl"},
    {"while_loop", graph::NodeKind::while_loop, "ggll"},
    {"map_impl", graph::NodeKind::map, "gll"},
    {"scan", graph::NodeKind::scan, "glll"},
});

/// Reads the nodes of a program, and finds the operator of each.
class BodyReader {
 public:
  /// `namespaces` are those whose operators may be called, beside "aten".
  BodyReader(graph::ModelGraph& graph, LayerTree& layers, std::string home,
             const std::vector<std::string>& namespaces)
      : graph_(graph), layers_(layers), home_(std::move(home)), namespaces_(namespaces) {}

  /// `calls` are the layers that are running when the body begins.
  graph::ModelBody read(const Dict& json, SlotNames& names,
                        std::vector<graph::LayerCall> calls = {});

  /// A node that names a floating dtype, as `ModelGraph::describe` gives it. Empty if none does.
  const std::string& names_dtype() const { return names_dtype_; }

 private:
  void read_node(graph::ModelNode& node, const Dict& json, SlotNames& names);
  void read_call(graph::ModelNode& node, const Value::List& inputs, const SlotNames& names);
  void read_region(graph::ModelNode& node, const Value::List& inputs, const SlotNames& names);
  c10::OperatorHandle find_operator(const std::string& name) const;

  graph::ModelGraph& graph_;
  LayerTree& layers_;
  TypeReader types_{graph_.symbols};
  std::string home_;
  const std::vector<std::string>& namespaces_;
  std::string names_dtype_;
  bool has_placed_error_ = false;
};

}  // namespace firesteel::detail::pt2
