#include "firesteel/exporter/sizes/probe_set.h"

#include <algorithm>

#include "firesteel/core/refusal.h"
#include "firesteel/exporter/trace/random_scope.h"
#include "firesteel/exporter/trace/trace_difference.h"

namespace firesteel::detail::exporting {
namespace {

bool has_one(const Probe& probe) {
  return !probe.sizes.empty() && std::ranges::min(probe.sizes) <= 1;
}

}  // namespace

double Probe::cost_at(const AxisSizes& other) const {
  double cost = trace.cost;
  for (size_t axis = 0; axis < sizes.size(); ++axis)
    cost *=
        static_cast<double>(other[axis]) / static_cast<double>(std::max<int64_t>(sizes[axis], 1));
  return cost;
}

TracedRun ProbeSet::trace(const AxisSizes& sizes, ProbeValues values) const {
  const std::vector<at::Tensor> inputs = space_.inputs(sizes, values);
  const RandomScope same_numbers;
  return trace_call(subject_, inputs, probes_.empty() ? nullptr : &probes_[0].trace);
}

Probe* ProbeSet::add(const AxisSizes& sizes, ProbeValues values) {
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    if (!space_.allows(axis, sizes[axis])) return nullptr;
  }
  if (!tried_.insert({sizes, values}).second) {
    const auto is_it = [&](const Probe& one) { return one.sizes == sizes && one.values == values; };
    if (const auto found = std::ranges::find_if(probes_, is_it); found != probes_.end())
      return &*found;
    return values == ProbeValues::nearby ? add(sizes, ProbeValues::example) : nullptr;
  }
  Probe probe{sizes, values};
  try {
    probe.trace = trace(sizes, values).trace;
  } catch (const ModelFailure& failure) {
    // The model may insist on values like the example's, such as a mask of zeros and ones.
    if (values == ProbeValues::nearby) return add(sizes, ProbeValues::example);
    last_failure_ = concat("with ", space_.describe(sizes), ", ", failure.what());
    return nullptr;
  } catch (const Error& error) {
    if (probes_.empty()) throw;
    refuse("with ", space_.describe(sizes), ", ", error.what(), ". ", kHowToLimitSizes);
  }
  if (probes_.empty()) return &probes_.emplace_back(std::move(probe));

  const Probe& first = probes_[0];
  if (const std::optional<TraceDifference> difference = find_difference(first.trace, probe.trace)) {
    const std::string text =
        sizes == first.sizes
            ? concat("the model branches on its inputs' values: for others, ", difference->text)
            : concat("the model does not do the same with ", space_.describe(sizes), " as with ",
                     space_.describe(first.sizes), ": ", difference->text, ". ", kHowToLimitSizes);
    if (!difference->is_of_layout && (!has_one(probe) || has_one(first))) refuse(text);
    probe.difference = text;
  }
  return &probes_.emplace_back(std::move(probe));
}

void ProbeSet::require_repeatable(const Probe& probe) const {
  const CallTrace again = trace(probe.sizes, probe.values).trace;
  if (const std::optional<TraceDifference> difference = find_difference(probe.trace, again)) {
    refuse("the model does not do the same in two calls with the same inputs: ", difference->text,
           ". A file has no memory of earlier calls, so make such state an input and an output");
  }
  const RandomScope same_numbers;
  require_only_checks(subject_, space_.inputs(probe.sizes, probe.values), probe.trace);
}

// The trace with the most calls has each `contiguous` that any size needs.
std::vector<Probe*> ProbeSet::regular() {
  const auto calls = [](const Probe& one) { return has_one(one) ? 0 : one.trace.calls.size(); };
  const Probe& fullest = *std::ranges::max_element(probes_, {}, calls);
  std::vector<Probe*> regular;
  for (Probe& probe : probes_) {
    const bool was_compared = fullest.difference.empty();
    if (was_compared ? probe.difference.empty() : !find_difference(fullest.trace, probe.trace))
      regular.push_back(&probe);
  }
  std::ranges::stable_partition(regular, [](const Probe* one) { return !one->is_for_proof; });
  return regular;
}

}  // namespace firesteel::detail::exporting
