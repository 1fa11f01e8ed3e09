#pragma once

// The traces of one model at several sizes, all of which have made the same calls.

#include <deque>
#include <set>

#include "firesteel/exporter/sizes/probe_inputs.h"
#include "firesteel/exporter/trace/model_tracer.h"

namespace firesteel::detail::exporting {

struct Probe {
  AxisSizes sizes;
  ProbeValues values;
  CallTrace trace;
  /// How it differs from the first, where a size of 1 or a layout in memory may be why.
  std::string difference;
  bool is_for_proof = false;  ///< The formulas were found without it.

  /// What a trace at other sizes would cost, if that grows with each axis.
  double cost_at(const AxisSizes& other) const;
};

class ProbeSet {
 public:
  ProbeSet(const TraceSubject& subject, InputSpace& space) : subject_(subject), space_(space) {}

  /// Traces the model, unless it has been tried so. Null if it throws or the limits forbid those
  /// sizes. Refuses if it makes other calls than before.
  Probe* add(const AxisSizes& sizes, ProbeValues values = ProbeValues::nearby);
  /// Refuses unless the model does again what it did for `probe`.
  void require_repeatable(const Probe& probe) const;
  /// One call of the model, which starts from the same random numbers as every other.
  TracedRun trace(const AxisSizes& sizes, ProbeValues values) const;

  bool has_tried(const AxisSizes& sizes) const {
    return tried_.contains({sizes, ProbeValues::nearby});
  }
  /// As "with batch = 3, the model throws in ...", for the last `add` that failed so.
  const std::string& last_failure() const { return last_failure_; }

  /// Those that make the graph's calls, with those for the proof last. For the rest, the graph must
  /// give the model's results.
  std::vector<Probe*> regular();
  std::deque<Probe>& all() { return probes_; }
  InputSpace& space() const { return space_; }
  const TraceSubject& subject() const { return subject_; }

 private:
  const TraceSubject& subject_;
  InputSpace& space_;
  std::deque<Probe> probes_;
  std::set<std::pair<AxisSizes, ProbeValues>> tried_;
  std::string last_failure_;
};

inline constexpr std::string_view kHowToLimitSizes =
    "You can also say with .axes which axes are dynamic, or with .limits which sizes the file is "
    "for";

}  // namespace firesteel::detail::exporting
