#pragma once

// The sizes that are tried for each axis. Where the model throws, the size is passed over.

#include "firesteel/exporter/sizes/probe_set.h"

namespace firesteel::detail::exporting {

/// In the units of `CallTrace::cost`: about a twentieth of a second.
inline constexpr double kAffordable = 1 << 23;
inline constexpr int64_t kLargestSize = 16411;

/// Makes the first probe: at the example's sizes, but with more than 1 in each dynamic axis.
const Probe& find_base(ProbeSet& probes);

/// Varies one axis at a time. Returns `base`, with a small batch.
AxisSizes sweep_axes(ProbeSet& probes, AxisSizes base);

/// Adds probes with all axes at seeded random sizes of up to some hundreds, while they cost little.
void add_scattered_sizes(ProbeSet& probes, const AxisSizes& base);

/// Adds two probes in which every axis has a size that it has not had, if the limits leave one.
void add_fresh_sizes(ProbeSet& probes, const AxisSizes& base, bool is_for_proof);

/// The sizes of that axis at which the model has run.
std::set<int64_t> accepted_sizes(ProbeSet& probes, size_t axis);

/// What all sizes of that axis that the model has accepted are multiples of.
int64_t unit_of(ProbeSet& probes, size_t axis);

}  // namespace firesteel::detail::exporting
