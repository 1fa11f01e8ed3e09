#include "firesteel/exporter/sizes/size_search.h"

#include <c10/util/StringUtil.h>

#include <algorithm>
#include <map>

#include "firesteel/core/refusal.h"
#include "firesteel/exporter/sizes/far_sizes.h"
#include "firesteel/exporter/sizes/size_sweep.h"

namespace firesteel::detail::exporting {
namespace {

constexpr int kMostRefinements = 48;
constexpr int kMostProofs = 3;

// A shape that follows values must be seen to change, or C++ may have read it as a fixed number.
void vary_values(ProbeSet& probes, const AxisSizes& sizes) {
  const CallTrace& first = probes.all()[0].trace;
  const auto selects = [](const TracedCall& call) { return call.has_data_dependent_shape; };
  const bool has_selection = std::ranges::any_of(first.calls, selects);
  // On a GPU, a value that an operator does not accept ends the process's use of it.
  if (has_selection || probes.subject().device.is_cpu()) probes.add(sizes, ProbeValues::random);
  if (!has_selection) return;
  probes.add(sizes, ProbeValues::zeros);
  probes.add(sizes, ProbeValues::ones);
  for (size_t i = 0; i < first.calls.size(); ++i) {
    if (!selects(first.calls[i])) continue;
    const Slot slot = first.calls[i].results.at(0);
    const auto has_other_shape = [&](const Probe& probe) {
      return probe.sizes == sizes && probe.difference.empty() &&
             probe.trace.tensors[slot].sizes != first.tensors[slot].sizes;
    };
    if (std::ranges::any_of(probes.all(), has_other_shape)) continue;
    refuse("the shape that ", first.describe(i),
           " gives follows the inputs' values, and it stayed ",
           "the same for all that were tried, so what follows it is unknown. Give an example for ",
           "which it selects some elements and leaves others");
  }
}

[[noreturn]] void refuse_number(const InputSpace& space, const std::vector<Probe*>& regular,
                                const OpenNumber& number) {
  std::vector<std::string> seen;
  std::set<double> shown;
  for (size_t t = 0; t < regular.size() && seen.size() < 4; ++t) {
    if (shown.insert(number.values[t]).second)
      seen.push_back(concat(number.values[t], " with ", space.describe(regular[t]->sizes)));
  }
  refuse("no formula of the sizes was found for ", number.place, ", which is ",
         c10::Join("; ", seen), ". Compute it with operators on tensors. ", kHowToLimitSizes);
}

// Traces between two sizes at which the number differs, or else beyond the largest. False if no
// size is left that could tell its formula from the others.
bool refine(ProbeSet& probes, const std::vector<Probe*>& regular, const OpenNumber& number) {
  std::multimap<int64_t, AxisSizes> wanted;
  bool is_out_of_reach = false;
  for (size_t axis = 0; axis < probes.space().axes.size(); ++axis) {
    std::map<AxisSizes, std::map<int64_t, size_t>> lines;
    for (size_t t = 0; t < regular.size(); ++t) {
      AxisSizes others = regular[t]->sizes;
      others[axis] = 0;
      lines[others][regular[t]->sizes[axis]] = t;
    }
    const int64_t unit = unit_of(probes, axis);
    for (const auto& [others, line] : lines) {
      AxisSizes sizes = others;
      int steps = 0;
      for (auto low = line.begin(), high = std::next(low); high != line.end(); low = high++) {
        if (number.values[low->second] == number.values[high->second]) continue;
        sizes[axis] = (low->first + high->first) / 2 / unit * unit;
        if (++steps <= 4 && sizes[axis] > low->first) wanted.emplace(sizes[axis], sizes);
      }
      const auto [largest, trace] = *line.rbegin();
      const int64_t limit = probes.space().axes[axis].range.max.value_or(2 * largest);
      sizes[axis] = std::min(2 * largest, limit / unit * unit);
      if (steps == 0 || steps > 2 || probes.has_tried(sizes)) continue;
      if (regular[trace]->trace.cost < 4 * kAffordable && largest <= 4 * kLargestSize) {
        wanted.emplace(sizes[axis], sizes);
      } else {
        is_out_of_reach = true;
      }
    }
  }
  const bool has_traced = std::ranges::any_of(wanted, [&](const auto& entry) {
    return !probes.has_tried(entry.second) && probes.add(entry.second) != nullptr;
  });
  if (!has_traced && is_out_of_reach) refuse_number(probes.space(), regular, number);
  return has_traced;
}

}  // namespace

Generalized search_sizes(ProbeSet& probes) {
  const InputSpace& space = probes.space();
  const AxisSizes base = find_base(probes).sizes;
  probes.require_repeatable(probes.all()[0]);
  vary_values(probes, base);
  probes.add(space.example_sizes(), ProbeValues::example);
  const AxisSizes cheap = sweep_axes(probes, base);
  add_scattered_sizes(probes, cheap);
  for (size_t axis = 0; axis < cheap.size(); ++axis) check_far_sizes(probes, cheap, axis);
  if (cheap.size() > 1) add_fresh_sizes(probes, cheap, /*is_for_proof=*/false);
  add_fresh_sizes(probes, cheap, /*is_for_proof=*/true);

  for (int refinements = 0, proofs = 1;;) {
    const std::vector<Probe*> regular = probes.regular();
    std::vector<const CallTrace*> traces;
    traces.reserve(regular.size());
    for (const Probe* probe : regular) traces.push_back(&probe->trace);
    const size_t fitted = std::ranges::count(regular, false, &Probe::is_for_proof);
    Generalized made = generalize(probes.subject(), space.examples.size(), traces, fitted);

    const auto find = [&](OpenNumber::Why why) {
      const auto found = std::ranges::find(made.open, why, &OpenNumber::why);
      return found == made.open.end() ? nullptr : &*found;
    };
    if (const OpenNumber* number = find(OpenNumber::Why::unexplained))
      refuse_number(space, regular, *number);
    if (const OpenNumber* number = find(OpenNumber::Why::disproved)) {
      if (++proofs > kMostProofs) refuse_number(space, regular, *number);
      for (Probe* probe : regular) probe->is_for_proof = false;
      add_fresh_sizes(probes, cheap, /*is_for_proof=*/true);
      continue;
    }
    const auto refined = std::ranges::find_if(
        made.open, [&](const OpenNumber& number) { return refine(probes, regular, number); });
    if (refined == made.open.end()) return made;
    if (++refinements > kMostRefinements) refuse_number(space, regular, *refined);
  }
}

}  // namespace firesteel::detail::exporting
