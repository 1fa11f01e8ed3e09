#pragma once

#include "firesteel/exporter/sizes/probe_inputs.h"
#include "firesteel/exporter/trace/model_tracer.h"

namespace firesteel::detail::exporting {

/// `space` has no axis but the batch, in the first dimension of some inputs. If the model throws
/// when that grows, this moves it in the later inputs to the dimensions with which the model runs,
/// as a recurrent state of the shape [layers, batch, width] needs. It changes nothing if there are
/// none.
void find_batch_axes(const TraceSubject& subject, InputSpace& space);

}  // namespace firesteel::detail::exporting
