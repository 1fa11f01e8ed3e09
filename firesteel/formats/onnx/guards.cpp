#include "firesteel/formats/onnx/guards.h"

#include <set>

#include "firesteel/formats/onnx/builder/operations.h"
#include "firesteel/formats/onnx/scalar_rules.h"

namespace firesteel::detail::onnx {
namespace {

const graph::SlotSize& size_in(const graph::ModelGraph& graph, const graph::InputSize& size) {
  const auto& sizes = graph.body.types[graph.inputs[size.input].value.slot].sizes;
  const int64_t dim = size.dim.value_or(0);
  return sizes.at(dim < 0 ? dim + sizes.size() : dim);
}

// The names of the inputs' axes say that already.
bool equates_one_symbol(const graph::ModelGraph& graph, const std::vector<graph::SizeTerm>& terms) {
  if (terms.size() != 3 || terms[2].function != graph::find_scalar_function("eq", 2)) return false;
  const std::optional<graph::InputSize>& left = terms[0].size;
  const std::optional<graph::InputSize>& right = terms[1].size;
  return left && right && left->dim && right->dim && size_in(graph, *left).symbol &&
         size_in(graph, *left).symbol == size_in(graph, *right).symbol;
}

Wire value_of_terms(const std::vector<graph::SizeTerm>& terms, const Wires& inputs) {
  Wires stack;
  for (const auto& [number, size, function, count] : terms) {
    if (function != nullptr) {
      const Wires arguments(stack.end() - static_cast<ptrdiff_t>(count), stack.end());
      stack.resize(stack.size() - count);
      stack.push_back(compute_scalar(function, arguments));
    } else if (size) {
      stack.push_back(size->dim ? size_of(inputs[size->input], *size->dim) : inputs[size->input]);
    } else {
      stack.push_back(wire_of({.constant = number}, {}));
    }
  }
  return stack.back();
}

Wire all_hold(const Wire& bools) {
  const Wire failures = cast(logical_not(bools), at::kLong);
  return equal(op("ReduceSum", {failures}, {{"keepdims", 0}}).with_rank(0), 0);
}

Wire are_same(const Wire& a, const Wire& b) {
  const Wire both_nan = a.is_floating() ? logical_and(op("IsNaN", {a}), op("IsNaN", {b}))
                                        : constant(false, at::kBool);
  return logical_and(all_hold(equal(shape_of(a), shape_of(b))),
                     all_hold(logical_or(equal(a, b), both_nan)));
}

}  // namespace

bool is_assertion(const c10::OperatorHandle& op) {
  const std::string& name = op.operator_name().name;
  return name == "aten::_assert_scalar" || name == "aten::_assert_async" ||
         name.starts_with("aten::sym_constrain_range");
}

void RunGuards::require(const Wire& holds, const std::string& what) {
  const Wire before = zero_ ? zero_ : integer(0);
  const Wire passed = guarded(before, holds, "the model needs " + what);
  if (passed.node() != before.node()) zero_ = passed;
}

Wire RunGuards::after(const Wire& x) const {
  return zero_ && x ? take(unsqueeze(x, {0}), 0, zero_) : x;
}

void RunGuards::require_range(const Wire& size, const graph::SizeSymbol& symbol, int64_t least,
                              const std::string& name) {
  const auto& [min, max] = symbol.range;
  if (min > least) require(greater_equal(size, min), detail::concat(name, " >= ", min));
  if (max) require(less_equal(size, *max), detail::concat(name, " <= ", *max));
  if (symbol.step > 1)
    require(equal(modulo(size, symbol.step), 0), detail::concat(name, " % ", symbol.step, " == 0"));
}

void RunGuards::require_inputs(const graph::ModelGraph& graph, const Wires& inputs) {
  std::set<size_t> seen;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string& name = graph.inputs[i].name;
    const graph::SlotType& type = graph.body.types[graph.inputs[i].value.slot];
    const bool is_tensor = type.kind == graph::SlotType::Kind::tensor;
    for (int64_t dim = 0; dim < std::ssize(type.sizes); ++dim) {
      const auto& [example, symbol] = type.sizes[dim];
      if (!symbol) {
        if (!is_tensor) require(equal(inputs[i], example), detail::concat(name, " == ", example));
      } else if (!is_tensor) {
        require_range(inputs[i], graph.symbols[*symbol], std::numeric_limits<int64_t>::min(), name);
      } else if (seen.insert(*symbol).second) {
        require_range(size_of(inputs[i], dim), graph.symbols[*symbol], 1,
                      detail::concat(name, ".size(", dim, ")"));
      }
    }
  }
  for (const graph::SizeCondition& condition : graph.conditions) {
    if (!equates_one_symbol(graph, condition.terms))
      require(truth_of(value_of_terms(condition.terms, inputs)), condition.text);
  }
  for (const auto& [lost, kept] : graph.merged_inputs) {
    require(are_same(inputs[lost], inputs[kept]),
            detail::concat(graph.inputs[lost].name, " == ", graph.inputs[kept].name,
                           ", as it was exported with one tensor for both"));
  }
}

void RunGuards::require_call(const OpCall& call) {
  if (call.name().starts_with("_assert")) {
    const std::string text = call.has("assert_msg") ? ": " + call.text("assert_msg") : "";
    return require(truth_of(call.self()), "an assertion to hold" + text);
  }
  const int64_t least = std::numeric_limits<int64_t>::min();
  graph::SizeRange range{.min = call.name().ends_with("for_size") ? 0 : least};
  if (call.has("min")) range.min = call.integer("min");
  if (call.has("max")) range.max = call.integer("max");
  require_range(call.self(), {.range = range}, least, "a computed size");
}

}  // namespace firesteel::detail::onnx
