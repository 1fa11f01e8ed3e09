#pragma once

// Writes the files that `torch.export.load` and `load_exported` read.

#include <filesystem>
#include <map>

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::pt2 {

/// The graphs have types, the same layers, and the same parameters and buffers. Python loads
/// `evaluation`. `training` may be null. The file is written whole or not at all.
void write_pt2(const std::filesystem::path& path, const graph::BoundGraph& evaluation,
               const graph::BoundGraph* training,
               const std::map<std::string, std::string>& extra_files);

}  // namespace firesteel::detail::pt2
