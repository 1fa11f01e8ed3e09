#include "firesteel/exporter/sizes/number_writer.h"

#include <algorithm>
#include <bit>

#include "firesteel/core/error.h"
#include "firesteel/graph/rewrite/plain_calls.h"

namespace firesteel::detail::exporting {

void NumberWriter::add_size(graph::Slot tensor, size_t dim, const Series& values) {
  if (std::ranges::count(values, values[0]) == std::ssize(values)) return;
  if (std::ranges::find(sizes_, values) != sizes_.end()) return;
  sizes_.push_back(values);
  sources_.push_back({tensor, static_cast<int64_t>(dim)});
}

graph::ModelArgument NumberWriter::write(const std::vector<c10::IValue>& values) {
  const bool is_whole = values[0].isInt();
  Series bits;
  for (const c10::IValue& value : values)
    bits.push_back(is_whole ? value.toInt() : std::bit_cast<int64_t>(value.toDouble()));
  if (std::ranges::count(bits, bits[0]) == std::ssize(bits)) return {.constant = values[0]};
  const auto [known, is_new] = written_.try_emplace({is_whole, bits});
  if (!is_new) return known->second;

  std::vector<double> reals;
  reals.reserve(values.size());
  for (const c10::IValue& value : values) reals.push_back(value.toScalar().toDouble());
  const auto count = static_cast<ptrdiff_t>(fitted_);
  const std::optional<SizeFit> fit = is_whole
                                         ? fit_whole({bits.begin(), bits.begin() + count}, sizes_)
                                         : fit_real({reals.begin(), reals.begin() + count}, sizes_);
  if (!fit) {
    open_.push_back({OpenNumber::Why::unexplained, place(), reals});
    return known->second;
  }
  const auto holds_in = [&](size_t trace) {
    try {
      const c10::IValue value = fit->formula.evaluate(sizes_, trace);
      return is_whole ? value.toInt() == bits[trace] : is_about(value.toDouble(), reals[trace]);
    } catch (const Error&) {
      return false;  // It divides by zero.
    }
  };
  size_t trace = fitted_;
  while (trace < values.size() && holds_in(trace)) ++trace;
  if (trace < values.size()) open_.push_back({OpenNumber::Why::disproved, place(), reals});
  if (!fit->is_certain) open_.push_back({OpenNumber::Why::ambiguous, place(), reals});
  return known->second = add_nodes(fit->formula);
}

graph::ModelArgument NumberWriter::add_nodes(const SizeFormula& formula) {
  if (formula.size) {
    auto& [tensor, dim, size] = sources_[*formula.size];
    if (size == graph::kNoSlot)
      size = add_node("aten.sym_size.int", {graph::in_slot(tensor), {.constant = dim}});
    return graph::in_slot(size);
  }
  if (formula.function.empty()) return {.constant = formula.constant};
  std::vector<graph::ModelArgument> arguments;
  arguments.reserve(formula.operands.size());
  for (const SizeFormula& operand : formula.operands) arguments.push_back(add_nodes(operand));
  return graph::in_slot(add_node(formula.function, std::move(arguments)));
}

graph::Slot NumberWriter::add_node(std::string_view name,
                                   std::vector<graph::ModelArgument> arguments) {
  const std::string_view short_name =
      name.starts_with("aten.") ? "size" : name.substr(name.find('.') + 1);
  const graph::Slot result = body_.slot_count++;
  body_.nodes.push_back({.kind = graph::NodeKind::scalar,
                         .name = std::string(name),
                         .function = graph::find_scalar_function(short_name, arguments.size()),
                         .arguments = std::move(arguments),
                         .results = {result}});
  return result;
}

}  // namespace firesteel::detail::exporting
