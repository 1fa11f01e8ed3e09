#include "firesteel/formats/pt2_writer/module_stack.h"

#include <algorithm>

#include "firesteel/core/error.h"
#include "firesteel/core/text.h"
#include "firesteel/formats/pt2/pt2_json.h"
#include "firesteel/io/json.h"

namespace firesteel::detail::pt2 {

// As "L__self__fc@1,fc,torch.nn.modules.linear.Linear", for the second call of `fc`.
std::string ModuleStack::entry_of(graph::LayerId layer, size_t earlier_calls) const {
  const std::string& name = layers_[layer].name;
  std::string type = layers_[layer].type;
  if (type.empty()) type = "torch.nn.modules.module.Module";
  std::ranges::replace_if(type, [](char c) { return c == ',' || c == ';'; }, ' ');
  return concat("L__self__", name, earlier_calls == 0 ? "" : concat("@", earlier_calls), ",", name,
                ",", type);
}

// `torch.export.unflatten` needs the nodes of a call to follow one another, so a call that goes on
// after a gap counts as a new one. It also takes two calls for the same if they differ only in
// which children they call, as two pieces of a traced call may. So only the first piece holds
// children.
void ModuleStack::enter(const std::vector<graph::LayerCall>& calls) {
  size_t depth = 0;
  for (const graph::LayerCall& call : calls) {
    if (call.layer == 0 || layers_[call.layer].name.find_first_of(",;@()[]") != std::string::npos)
      continue;
    const bool goes_on = depth < running_.size() && running_[depth].first == call;
    const size_t earlier_calls = goes_on ? running_[depth].second : counts_[call.layer];
    if (is_traced_ && earlier_calls > 0 && &call != &calls.back()) continue;
    if (!goes_on) {
      running_.resize(depth);
      running_.emplace_back(call, counts_[call.layer]++);
    }
    ++depth;
  }
  running_.resize(depth);
}

Dict ModuleStack::metadata_of(const graph::ModelNode& node) {
  // A size is computed anywhere, under the name of any layer that needs it, and must leave no gap.
  if (node.kind != graph::NodeKind::scalar) enter(node.calls);
  std::string stack = entry_of(0, 0);
  for (const auto& [call, earlier_calls] : running_)
    stack += ";" + entry_of(call.layer, earlier_calls);
  Dict metadata{{"nn_module_stack", stack}};

  const auto& [place, code, function] = node.python;
  if (const size_t colon = place.rfind(':'); colon != std::string::npos) {
    metadata["stack_trace"] =
        valid_utf8(concat("File \"", place.substr(0, colon), "\", line ", place.substr(colon + 1),
                          ", in forward\n    ", code));
  }
  if (!function.empty())
    metadata["custom"] = write_json(Dict{{kOwnKey, Dict{{"function", valid_utf8(function)}}}});
  return metadata;
}

}  // namespace firesteel::detail::pt2
