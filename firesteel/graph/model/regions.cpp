#include "firesteel/graph/model/regions.h"

#include <ATen/autocast_mode.h>
#include <ATen/ops/stack.h>
#include <c10/util/ScopeExit.h>

#include "firesteel/core/refusal.h"

namespace firesteel::detail::graph {
namespace {

ModelValues items_of(const c10::IValue& list) { return list.toListRef().vec(); }

ModelValues joined(ModelValues first, const ModelValues& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

ModelValues without_first(ModelValues values, ptrdiff_t count) {
  values.erase(values.begin(), values.begin() + count);
  return values;
}

// The cache of casts is off, since it does not tell one dtype from another.
ModelValues run_under_autocast(const ModelRun& run, const ModelBody& body, ModelValues arguments) {
  namespace autocast = at::autocast;
  const c10::DeviceType device = arguments[0].toDevice().type();
  const auto restore =
      c10::make_scope_exit([device, enabled = autocast::is_autocast_enabled(device),
                            dtype = autocast::get_autocast_dtype(device),
                            cached = autocast::is_autocast_cache_enabled()] {
        autocast::set_autocast_enabled(device, enabled);
        autocast::set_autocast_dtype(device, dtype);
        autocast::set_autocast_cache_enabled(cached);
      });
  if (!arguments[1].isNone()) autocast::set_autocast_dtype(device, arguments[1].toScalarType());
  autocast::set_autocast_enabled(device, is_true(arguments[2]));
  autocast::set_autocast_cache_enabled(false);
  return run.run(body, without_first(std::move(arguments), 3));
}

ModelValues run_while_loop(const ModelRun& run, const ModelNode& node, ModelValues carried,
                           const ModelValues& others) {
  while (is_true(run.run(node.bodies[0], joined(carried, others)).at(0)))
    carried = run.run(node.bodies[1], joined(std::move(carried), others));
  return carried;
}

// The body returns what it carries on, and then what is stacked. A map carries nothing.
ModelValues run_scan(const ModelRun& run, const ModelBody& body, ModelValues carried,
                     const ModelValues& mapped, const ModelValues& others) {
  std::vector<std::vector<at::Tensor>> rows;
  for (const c10::IValue& tensor : mapped) rows.push_back(tensor.toTensor().unbind(0));
  const size_t length = rows.empty() ? 0 : rows[0].size();
  const size_t carries = carried.size();
  if (length == 0 || body.outputs.size() < carries)
    refuse("expected a map or a scan to have at least one row, got none");

  std::vector<std::vector<at::Tensor>> columns(body.outputs.size() - carries);
  for (size_t i = 0; i < length; ++i) {
    for (const std::vector<at::Tensor>& of_one : rows) {
      if (of_one.size() != length)
        refuse("expected the tensors of a map or a scan to have one length, got ", length, " and ",
               of_one.size());
      carried.emplace_back(of_one[i]);
    }
    carried = run.run(body, joined(std::move(carried), others));
    for (size_t j = 0; j < columns.size(); ++j) {
      if (!carried[carries + j].isNone()) columns[j].push_back(carried[carries + j].toTensor());
    }
    carried.resize(carries);
  }
  for (const std::vector<at::Tensor>& column : columns)
    carried.push_back(column.empty() ? c10::IValue() : c10::IValue(at::stack(column)));
  return carried;
}

}  // namespace

ModelValues run_region(const ModelRun& run, const ModelNode& node, ModelValues arguments) {
  const ModelBody& body = node.bodies[0];
  switch (node.kind) {
    case NodeKind::grad_mode: {
      const at::AutoGradMode mode(is_true(arguments[0]));
      return run.run(body, without_first(std::move(arguments), 1));
    }
    case NodeKind::autocast:
      return run_under_autocast(run, body, std::move(arguments));
    case NodeKind::cond:
      return run.run(node.bodies[is_true(arguments[0]) ? 0 : 1], items_of(arguments[1]));
    case NodeKind::while_loop:
      return run_while_loop(run, node, items_of(arguments[0]), items_of(arguments[1]));
    case NodeKind::map:
      return run_scan(run, body, {}, items_of(arguments[0]), items_of(arguments[1]));
    case NodeKind::scan:
      return run_scan(run, body, items_of(arguments[0]), items_of(arguments[1]),
                      items_of(arguments[2]));
    default:
      return run.run(body, std::move(arguments));
  }
}

}  // namespace firesteel::detail::graph
