#include "firesteel/formats/onnx/messages.h"

#include <c10/util/overloaded.h>

#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/formats/onnx/builder/onnx_node.h"

namespace firesteel::detail::onnx {

Proto tensor_head(std::string_view name, ScalarType dtype, at::IntArrayRef sizes) {
  constexpr int kDims = 1;
  constexpr int kDataType = 2;
  constexpr int kName = 8;
  Proto tensor;
  for (const int64_t size : sizes) tensor.integer(kDims, size);
  return tensor.integer(kDataType, dtype_number(dtype)).bytes(kName, name);
}

Proto tensor_message(std::string_view name, const at::Tensor& values) {
  const at::Tensor host = host_copy(values);
  const std::span<char> bytes = bytes_of(host);
  return tensor_head(name, values.scalar_type(), values.sizes())
      .bytes(kRawData, {bytes.data(), bytes.size()});
}

Proto attribute_message(const OnnxAttribute& attribute, const Proto& graph) {
  enum Field : uint8_t { name = 1, f, i, s, t, g, floats, ints, strings, type = 20 };
  Proto message;
  message.bytes(name, attribute.name);
  // The number of each type is one less than that of its field.
  const auto as = [&](Field field) -> Proto& { return message.integer(type, field - 1); };
  std::visit(
      c10::overloaded([&](double value) { as(f).real32(f, static_cast<float>(value)); },
                      [&](int64_t value) { as(i).integer(i, value); },
                      [&](const std::string& value) { as(s).bytes(s, value); },
                      [&](const at::Tensor& value) { as(t).message(t, tensor_message("", value)); },
                      [&](const NestedGraph&) { as(g).message(g, graph); },
                      [&](const std::vector<float>& values) {
                        as(floats);
                        for (const float value : values) message.real32(floats, value);
                      },
                      [&](const Ints& values) { as(ints).integers(ints, values); },
                      [&](const std::vector<std::string>& values) {
                        as(strings);
                        for (const std::string& value : values) message.bytes(strings, value);
                      }),
      attribute.content);
  return message;
}

Proto value_message(std::string_view name, const Wire& wire, const std::vector<std::string>& axes) {
  constexpr int kDim = 1;
  constexpr int kDimValue = 1;
  constexpr int kDimParam = 2;
  constexpr int kElemType = 1;
  constexpr int kShape = 2;
  Proto tensor = Proto().integer(kElemType, dtype_number(wire.dtype()));
  if (wire.has_rank()) {
    Proto shape;
    for (int64_t i = 0; i < wire.rank(); ++i) {
      Proto dim;
      if (wire.size(i) != kDynamic) {
        dim.integer(kDimValue, wire.size(i));
      } else if (!axes.empty()) {
        dim.bytes(kDimParam, axes[i]);
      }
      shape.message(kDim, dim);
    }
    tensor.message(kShape, shape);
  }
  return Proto().bytes(1, name).message(2, Proto().message(1, tensor));
}

Proto entry_message(std::string_view key, std::string_view value) {
  return Proto().bytes(1, key).bytes(2, value);
}

}  // namespace firesteel::detail::onnx
