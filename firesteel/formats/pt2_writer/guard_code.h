#pragma once

#include "firesteel/formats/pt2_writer/call_form.h"

namespace firesteel::detail::pt2 {

/// Python expressions for all that the inputs' sizes must satisfy, and that Python does not check
/// from their symbols and ranges alone.
std::vector<std::string> guards_of(const graph::ModelGraph& graph, const CallForm& form);

}  // namespace firesteel::detail::pt2
