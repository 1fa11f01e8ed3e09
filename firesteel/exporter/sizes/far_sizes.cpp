#include "firesteel/exporter/sizes/far_sizes.h"

#include <algorithm>

#include "firesteel/core/refusal.h"
#include "firesteel/exporter/sizes/dry_run.h"
#include "firesteel/exporter/sizes/size_sweep.h"

namespace firesteel::detail::exporting {
namespace {

constexpr int64_t kFarthest = int64_t{1} << 20;
// Sizes are tried one by one until their dry runs have made so many calls, and then double.
constexpr int64_t kCallsForEverySize = 10'000;
constexpr double kWorthTracing = 64 * kAffordable;
constexpr double kWorthTracingBlindly = 16 * kAffordable;
constexpr int kMostSurprises = 8;

class FarSizes {
 public:
  FarSizes(ProbeSet& probes, AxisSizes base, size_t axis)
      : probes_(probes), base_(std::move(base)), axis_(axis), unit_(unit_of(probes, axis)) {}

  // True if it has added probes, so that the dry runs must be made anew.
  bool look(bool may_trace) {
    const DryRuns dry(probes_);
    const graph::SizeRange range = probes_.space().axes[axis_].range;
    const int64_t last = std::min(range.max.value_or(kFarthest), kFarthest) / unit_ * unit_;
    if (!dry.are_faithful()) {
      trace_up_to(last);
      return false;
    }
    int64_t singles =
        std::min<int64_t>(kCallsForEverySize / static_cast<int64_t>(dry.call_count()), 1024);
    for (int64_t good = next_accepted(1); good < last;) {
      int64_t size = std::min(good + (singles-- > 0 ? unit_ : good + unit_), last);
      DryOutcome outcome = dry.run(with(size));
      for (int64_t low = good;
           outcome.kind != DryOutcome::Kind::as_foretold && size - low > unit_;) {
        const int64_t middle = (low + size) / 2 / unit_ * unit_;
        const DryOutcome there = dry.run(with(middle));
        (there.kind == DryOutcome::Kind::as_foretold ? low : size) = middle;
        if (size == middle) outcome = there;
      }
      good = size;
      if (outcome.kind == DryOutcome::Kind::as_foretold) continue;
      const bool is_beyond = size > largest().sizes[axis_];
      if (outcome.kind == DryOutcome::Kind::differs && !probes_.has_tried(with(size))) {
        if (!may_trace || (is_beyond && !range.max && cost_of(size) > kWorthTracing)) {
          end_before(size, outcome.op, is_beyond && !range.max);
          return false;
        }
        if (probes_.add(with(size)) != nullptr) {
          for (const int64_t more : {1, 3}) probes_.add(with(size + more * unit_));
          return true;
        }
      }
      // The model throws there, so it is not made for more.
      if (is_beyond) return false;
      good = next_accepted(size);
    }
    return false;
  }

 private:
  // Where dry runs tell nothing, the file ends with the traces, unless the limits give its end.
  void trace_up_to(int64_t last) const {
    graph::SizeSymbol& symbol = probes_.space().axes[axis_];
    for (int64_t good = largest().sizes[axis_]; good < last;) {
      const int64_t size = std::min(2 * good, last);
      if (cost_of(size) > kWorthTracingBlindly) {
        if (symbol.range.max) return;
        symbol.range.max = good;
        return warn("export_model: the file takes a ", symbol.name, " of at most ", good,
                    ", since this model can be checked only by running it, which takes long at ",
                    "larger sizes. If it does the same there, give a larger max in .limits");
      }
      if (probes_.add(with(size)) == nullptr) return;
      good = size;
    }
  }

  AxisSizes with(int64_t size) const {
    AxisSizes sizes = base_;
    sizes[axis_] = size;
    return sizes;
  }

  int64_t next_accepted(int64_t size) const {
    const std::set<int64_t> sizes = accepted_sizes(probes_, axis_);
    const auto next = sizes.upper_bound(size);
    return next == sizes.end() ? kFarthest : *next;
  }

  const Probe& largest() const {
    return *std::ranges::max_element(probes_.all(), {}, [&](const Probe& one) {
      return std::pair(one.sizes[axis_], -one.trace.cost);
    });
  }

  double cost_of(int64_t size) const { return largest().cost_at(with(size)); }

  void end_before(int64_t size, const std::string& op, bool may_limit) const {
    graph::SizeSymbol& symbol = probes_.space().axes[axis_];
    const std::string change = concat("the model does something else with ", symbol.name, " = ",
                                      size, ", first seen in ", op);
    if (!may_limit) refuse(change, ". ", kHowToLimitSizes);
    symbol.range.max = size - 1;
    warn("export_model: the file takes a ", symbol.name, " of at most ", size - 1, ", since ",
         change, ". To have it traced there, which takes long, give a larger max in .limits");
  }

  ProbeSet& probes_;
  AxisSizes base_;
  size_t axis_;
  int64_t unit_;
};

}  // namespace

void check_far_sizes(ProbeSet& probes, const AxisSizes& base, size_t axis) {
  int surprises = 0;
  while (FarSizes(probes, base, axis).look(surprises < kMostSurprises)) ++surprises;
}

}  // namespace firesteel::detail::exporting
