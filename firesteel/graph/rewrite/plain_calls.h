#pragma once

// What the rewrites and the exporter know of calls, and how they make new ones.

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::graph {

/// The operator that returns what `op` writes in place or to `out=`. It takes the same arguments
/// but for the outs, and maybe more that have defaults.
std::optional<c10::OperatorHandle> plain_form(const c10::OperatorHandle& op);

/// Whether `make_functional` does without `op`, although that has no plain form.
bool is_rewritten_away(const c10::OperatorHandle& op);

/// The indices of the arguments that a call's schema says it writes to.
std::vector<size_t> written_arguments(const ModelNode& node);

/// Whether it calls a form of an ATen operator in `names`, which has spaces between them.
bool is_one_of(const ModelNode& node, std::string_view names);

/// As "aten.add.Tensor".
std::string label_of(const c10::OperatorHandle& op);

/// The arguments that are left out get their defaults.
ModelNode call_of(const c10::OperatorHandle& op, std::vector<ModelArgument> arguments);
ModelNode call_of(const std::string& name, const char* overload,
                  std::vector<ModelArgument> arguments);

/// Gives `node` the operator and the arguments of `call`. It keeps its results and its place.
void redirect(ModelNode& node, ModelNode call);

inline ModelArgument in_slot(Slot slot) {
  return {.kind = ModelArgument::Kind::slot, .slot = slot};
}

/// Calls `visit` on each argument or item that is a slot, which it may replace.
void for_each_read(std::vector<ModelArgument>& arguments,
                   c10::function_ref<void(ModelArgument&)> visit);

/// Leaves the body with the outputs that a port or a mutation names.
void drop_unlisted_outputs(ModelGraph& graph);

/// Fills `ModelNode::spent` anew.
void refresh_spent_slots(ModelBody& body);

}  // namespace firesteel::detail::graph
