#include <ATen/core/Reduction.h>

#include "firesteel/formats/onnx/layers/layer_parts.h"

namespace firesteel::detail::onnx {
namespace {

// A row for each sample: its targets, with blanks before, between and after them.
Wire labels_with_blanks(const OpCall& call, const Wire& lengths, const Wire& places) {
  const Wire targets = call.tensor("targets", c10::kLong);
  const Wire starts = targets.rank() == 2
                          ? iota(size_of(targets, 0)) * size_of(targets, 1)
                          : op("CumSum", {lengths, integer(0)}, {{"exclusive", 1}}).with_rank(1);
  const Wire is_target =
      logical_and(equal(modulo(places, 2), 1), less(places / 2, unsqueeze(lengths, {1})));
  return take(pad_dim(flatten(targets), 0, 0, 1, call.tensor("blank")), 0,
              where(is_target, unsqueeze(starts, {1}) + places / 2, -1));
}

// The logarithm of the probability of each sample's targets, summed over all alignments.
Wire ctc_likelihoods(const OpCall& call, const Wire& x, const Wire& lengths, const Wire& steps) {
  const Wire places = iota(2 * math::extreme(lengths, {{0}}, true) + 1);
  const Wire labels = labels_with_blanks(call, lengths, places);
  const auto shifted = [](const Wire& rows, int by, const WireOrNumber& fill) {
    return slice(pad_dim(rows, 1, by, 0, fill), 1, 0, -by);
  };
  const Wire is_repeat = equal(labels, shifted(labels, 2, 0));
  const Wire emissions =
      op("GatherElements", {x, expand(labels, int_list({size_of(x, 0), 1, 1}))}, {{"axis", 2}});
  const Wire first =
      expand(where(equal(places, 0), constant(0, x.dtype()), kMinusInfinity), shape_of(labels));
  const NestedGraph body = nested({first, first, integer(0)}, [&](const Wires& in) {
    const Wire skipping = where(is_repeat, kMinusInfinity, shifted(in[0], 2, kMinusInfinity));
    const Wire moving = math::log_add_exp(shifted(in[0], 1, kMinusInfinity), skipping);
    const Wire next = math::log_add_exp(in[0], moving) + in[1];
    return Wires{where(less(in[2], unsqueeze(steps, {1})), next, in[0])};
  });
  const Wire last =
      op("Scan", {first, emissions, iota(size_of(x, 0))}, {{"body", body}, {"num_scan_inputs", 2}});
  // An alignment ends in the last target, or in the blank after it.
  const Wire ends = op(
      "GatherElements",
      {pad_dim(last.with_rank(2), 1, 1, 0, kMinusInfinity), 2 * unsqueeze(lengths, {1}) + iota(2)},
      {{"axis", 1}});
  return math::log_add_exp(select(ends, 1, 0), select(ends, 1, 1));
}

Wire ctc_loss(const OpCall& call) {
  const auto vector = [&](std::string_view name) {
    return call.is_list(name) ? call.int_list(name) : flatten(call.tensor(name, c10::kLong));
  };
  const Wire x = widen(call.self());
  const Wire lengths = vector("target_lengths");
  Wire losses = -ctc_likelihoods(call, x.rank() == 3 ? x : unsqueeze(x, {1}), lengths,
                                 vector("input_lengths"));
  if (!call.has("reduction")) return losses;
  if (call.flag("zero_infinity")) losses = where(equal(losses, -kMinusInfinity), 0, losses);
  if (call.integer("reduction") == at::Reduction::Mean)
    return math::mean(losses / cast(maximum(lengths, 1), x.dtype()), {{0}});
  return call.result_rank() == 0 ? sum_over(losses, {0}) : losses;
}

}  // namespace

void add_ctc_rule(RuleTable& rules) { rules.add("ctc_loss _ctc_loss", ctc_loss); }

}  // namespace firesteel::detail::onnx
