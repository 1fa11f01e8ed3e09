#pragma once

// The small messages of onnx.proto.

#include "firesteel/formats/onnx/builder/wire.h"
#include "firesteel/io/protobuf.h"

namespace firesteel::detail::onnx {

/// The field of a TensorProto that holds its bytes.
inline constexpr int kRawData = 9;

/// A TensorProto with no values yet.
Proto tensor_head(std::string_view name, ScalarType dtype, at::IntArrayRef sizes);
Proto tensor_message(std::string_view name, const at::Tensor& values);

/// An AttributeProto. `graph` is the GraphProto of a nested graph.
Proto attribute_message(const OnnxAttribute& attribute, const Proto& graph = {});

/// A ValueInfoProto. `axes` is empty, or has a name at the place of each dynamic size.
Proto value_message(std::string_view name, const Wire& wire, const std::vector<std::string>& axes);

/// A StringStringEntryProto.
Proto entry_message(std::string_view key, std::string_view value);

}  // namespace firesteel::detail::onnx
