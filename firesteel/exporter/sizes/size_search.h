#pragma once

// Chooses the sizes at which a model is traced, until one graph explains all traces and has
// foretold two more. docs/export.md says which sizes those are.

#include "firesteel/exporter/sizes/generalize.h"
#include "firesteel/exporter/sizes/probe_set.h"

namespace firesteel::detail::exporting {

/// `probes` starts empty. Refuses, and names the operator, if an axis cannot be dynamic.
Generalized search_sizes(ProbeSet& probes);

}  // namespace firesteel::detail::exporting
