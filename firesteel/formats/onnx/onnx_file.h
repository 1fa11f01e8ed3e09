#pragma once

// Writes a model's graph as ONNX. docs/export.md has the limits.

#include <filesystem>

#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::onnx {

/// A larger model has its weights in a second file, "NAME.onnx.CHECKSUM.data". This leaves runtimes
/// room to add to the message, below protobuf's 2 GiB.
inline constexpr uint64_t kMostOnnxBytes = 2'000'000'000;

/// For tests: another size than `kMostOnnxBytes` above which there is a second file.
FIRESTEEL_API void set_most_onnx_bytes(uint64_t bytes);

/// Whether a rule turns that operator into ONNX. It may still refuse some arguments.
bool has_rule(const c10::OperatorHandle& op);

/// `model` has types, and has been through `make_functional`. Its ports give their names to the
/// file's inputs and outputs. Refuses, and names the node, if one cannot be written. The file is
/// written whole or not at all.
void write_onnx(const std::filesystem::path& path, const graph::BoundGraph& model);

}  // namespace firesteel::detail::onnx
