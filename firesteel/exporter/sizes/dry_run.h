#pragma once

// Calls a model at any size for almost nothing. No kernel runs: each operator answers with tensors
// of the shapes that the traces foretell, and with no values. So C++ takes the branches that it
// would take, and the run shows whether it makes the calls that the traces foretell.

#include "firesteel/exporter/sizes/probe_set.h"
#include "firesteel/exporter/sizes/size_formula.h"

namespace firesteel::detail::exporting {

struct DryOutcome {
  enum class Kind : uint8_t { as_foretold, throws, differs };

  Kind kind;
  std::string op;  ///< Where it first differs.
};

class DryRuns {
 public:
  explicit DryRuns(ProbeSet& probes);

  /// False if a dry run goes wrong even at sizes that were traced, as it does for a model that
  /// takes a gradient.
  bool are_faithful() const;
  DryOutcome run(const AxisSizes& sizes) const;
  size_t call_count() const { return pattern().size(); }

 private:
  // How one number of the outline follows those before it.
  struct Expectation {
    std::optional<SizeFormula> formula;  // Empty if none is known.
    int64_t seen = 0;
    bool is_new = false;  // Later formulas may name it.
  };
  class Performance;

  const std::vector<OutlinedCall>& pattern() const { return probes_[0]->trace.outline; }
  void expect(const std::vector<c10::IValue>& values, bool may_follow_sizes,
              std::vector<Series>& known);

  const TraceSubject& subject_;
  const InputSpace& space_;
  std::vector<const Probe*> probes_;  // Those with one outline.
  std::vector<Expectation> expectations_;
};

}  // namespace firesteel::detail::exporting
