#pragma once

#include "firesteel/formats/pt2/pt2_archive.h"

namespace firesteel::detail::pt2 {

using NamedWeights = std::map<std::string, at::Tensor>;

/// The parameters, buffers and constants of a program, on the CPU. Names that were tied give one
/// tensor. Refuses what is pickled, since unpickling runs code.
NamedWeights read_weights(const Pt2Archive& archive, const std::string& program);

}  // namespace firesteel::detail::pt2
