#include "firesteel/exporter/trace/call_facts.h"

#include <torch/csrc/autograd/function.h>
#include <torch/csrc/autograd/variable.h>

#include <cmath>
#include <unordered_set>

#include "firesteel/core/refusal.h"
#include "firesteel/exporter/trace/call_trace.h"

namespace firesteel::detail::exporting {
namespace {

const std::string& name_in(const graph::LiveCall& call) { return call.op.operator_name().name; }

bool has_statistics(const graph::LiveCall& call) {
  return call["running_mean"].isTensor() && call["running_mean"].toTensor().defined();
}

}  // namespace

bool reads_values(const graph::LiveCall& call) {
  return call.op.hasTag(at::Tag::data_dependent_output) || call.is("aten::is_nonzero");
}

bool shows_training_mode(const graph::LiveCall& call) {
  const std::optional<size_t> flag = mode_argument(call.op);
  if (!flag || call.arguments[*flag].isNone() || !call.arguments[*flag].toScalar().toBool())
    return false;
  if (call.op.schema().argumentIndexWithName("running_mean")) return has_statistics(call);
  const c10::IValue& rate = call[call["p"].isDouble() ? "p" : "dropout"];
  return !rate.isDouble() || rate.toDouble() > 0;
}

bool draws_numbers(const graph::LiveCall& call) {
  return call.op.hasTag(at::Tag::nondeterministic_seeded) &&
         (!mode_argument(call.op) || shows_training_mode(call));
}

bool ignores_values(const graph::LiveCall& call) {
  return name_in(call).starts_with("aten::new_") || name_in(call).ends_with("_like");
}

bool leaves_memory_unset(const graph::LiveCall& call) {
  return name_in(call).starts_with("aten::empty") || name_in(call).starts_with("aten::new_empty");
}

bool shapes_by_values(const graph::LiveCall& call) {
  if (call.is("aten::one_hot")) return call["num_classes"].toInt() < 0;
  if (call.is("aten::where") || call.is("aten::nonzero_numpy")) return call.arguments.size() == 1;
  return call.is("aten::_pack_padded_sequence") || call.has_data_dependent_shape();
}

std::vector<at::Tensor> written_by(const graph::LiveCall& call) {
  const bool is_at_rest = call["use_input_stats"].isBool() && !call["use_input_stats"].toBool();
  return is_at_rest ? std::vector<at::Tensor>() : call.changed();
}

double work_of(const graph::LiveCall& call) {
  constexpr double kProductsPerPass = 64;
  double products = 0;
  if (call["key"].isTensor()) products = 4.0 * static_cast<double>(call["key"].toTensor().size(-2));
  const bool multiplies = name_in(call).ends_with("mm") || call.is("aten::matmul") ||
                          call.is("aten::linear") || name_in(call).starts_with("aten::conv");
  if (multiplies) {
    for (const at::Tensor& factor : graph::operands_in(c10::ArrayRef(call.arguments).slice(1)))
      products = std::max(products, std::sqrt(factor.numel()));
  }
  return 1 + products / kProductsPerPass;
}

double calls_within(const graph::LiveCall& call) {
  if (!call["params"].isList() || !call["batch_first"].isBool()) return 1;
  const int64_t steps = call["input"].toTensor().size(call["batch_first"].toBool() ? 1 : 0);
  return 4.0 * static_cast<double>(steps * call["params"].toListRef().size());
}

std::optional<graph::LiveCall> as_allocation(const graph::LiveCall& call) {
  if (!call.is("aten::resize_") && !call.is("aten::resize_as_")) return {};
  if (call["self"].toTensor().storage().nbytes() > 0) return {};
  const c10::IValue& like = call.arguments[1];
  static const c10::OperatorHandle op =
      c10::Dispatcher::singleton().findSchemaOrThrow("aten::new_empty", "");
  return graph::LiveCall{op,
                         {call["self"],
                          like.isTensor() ? c10::IValue(like.toTensor().sizes()) : like,
                          {},
                          {},
                          {},
                          {}}};
}

// `reshape` is `view` wherever that works, and also works with the strides of another device. An
// operator that changes only a tensor's shape is one that makes a view, which takes its place.
c10::OperatorHandle recorded_form(const c10::OperatorHandle& op) {
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  const auto& [name, overload] = op.operator_name();
  if (overload.empty() &&
      (name == "aten::view" || name == "aten::_unsafe_view" || name == "aten::_reshape_alias")) {
    return dispatcher.findSchemaOrThrow("aten::reshape", "");
  }
  if (name == "aten::view_as") return dispatcher.findSchemaOrThrow("aten::reshape_as", "");
  if (!op.hasTag(at::Tag::inplace_view)) return op;
  const std::string plain = name.substr(0, name.size() - 1);
  const auto view = dispatcher.findSchema({plain, plain == "aten::transpose" ? "int" : overload});
  if (!view || view->schema().returns()[0].alias_info() == nullptr)
    refuse("it gives a tensor other memory, which a graph cannot follow; make a new tensor");
  return *view;
}

void require_plain_backward(const at::Tensor& output) {
  constexpr std::string_view kFunction = "torch::autograd::CppNode";
  std::unordered_set<torch::autograd::Node*> seen;
  std::vector<torch::autograd::Node*> pending = {output.grad_fn().get()};
  while (!pending.empty()) {
    torch::autograd::Node* node = pending.back();
    pending.pop_back();
    // The hooks of a parameter are no part of the model's forward pass.
    if (node == nullptr || node->next_edges().empty() || !seen.insert(node).second) continue;
    const std::string name = node->name();
    if (name.starts_with(kFunction) || !node->tensor_pre_hooks().empty()) {
      refuse("the model's backward pass has ",
             name.starts_with(kFunction) ? "an autograd::Function" + name.substr(kFunction.size())
                                         : "a hook before " + name,
             ", which a .pt2 file cannot hold. Write it with plain operators, as x + (x.round() - ",
             "x).detach() is, or export to ONNX");
    }
    for (const torch::autograd::Edge& edge : node->next_edges())
      pending.push_back(edge.function.get());
  }
}

}  // namespace firesteel::detail::exporting
