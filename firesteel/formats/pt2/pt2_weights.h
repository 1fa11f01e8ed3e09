#pragma once

#include "firesteel/formats/pt2/pt2_archive.h"

namespace firesteel::detail::pt2 {

using NamedWeights = std::map<std::string, at::Tensor>;

/// The parameters, buffers and constants of each program, on the CPU. Names that were tied give one
/// tensor, within a program and across them. Refuses what is pickled, since unpickling runs code.
std::vector<NamedWeights> read_weights(const Pt2Archive& archive,
                                       const std::vector<std::string>& programs);

}  // namespace firesteel::detail::pt2
