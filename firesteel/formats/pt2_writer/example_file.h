#pragma once

#include "firesteel/formats/pt2_writer/call_form.h"
#include "firesteel/formats/pt2_writer/size_json.h"

namespace firesteel::detail::pt2 {

/// A program's example, as `torch.save` would write it. Python checks no guard without one. Its
/// tensors hold zeros, so that none of a user's data leaves with the model, and a tuple stands for
/// each container that is a class of the user's, so that loading runs no code.
std::string example_file(const graph::ModelGraph& graph, const CallForm& form,
                         const SizeWriter& sizes);

}  // namespace firesteel::detail::pt2
