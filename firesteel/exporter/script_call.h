#pragma once

#include <functional>

#include "firesteel/exporter/export_call.h"

namespace firesteel::detail::exporting {

/// Calls the module's `forward` so that it runs the same operators each time.
std::function<Value(const ExportExamples&)> call_of_script(const torch::jit::Module& script);

}  // namespace firesteel::detail::exporting
