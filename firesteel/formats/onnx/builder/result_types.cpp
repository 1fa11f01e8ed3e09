// `op`, and what it knows of the results of ONNX's operators.

#include <algorithm>
#include <array>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/onnx/builder/onnx_node.h"

namespace firesteel::detail::onnx {
namespace {

// Each name has a space on both sides.
constexpr std::string_view kBroadcasting =
    " Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less"
    " LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Where Xor ";
constexpr std::string_view kKeepingSizes =
    " Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization Bernoulli BitwiseNot Cast Ceil Celu"
    " Clip Cos Cosh CumSum Dropout Elu Erf Exp EyeLike Floor Gelu GroupNormalization HardSigmoid"
    " HardSwish Hardmax Identity InstanceNormalization IsInf IsNaN LRN LayerNormalization LeakyRelu"
    " Log LogSoftmax LpNormalization Mish Neg Not PRelu RMSNormalization RandomNormalLike"
    " RandomUniformLike Reciprocal Relu ReverseSequence RotaryEmbedding Round ScatterElements"
    " ScatterND Selu Shrink Sigmoid Sign Sin Sinh Softmax Softplus Softsign Sqrt Tan Tanh"
    " ThresholdedRelu Trilu ";
constexpr std::string_view kKeepingRank =
    " Attention AveragePool Concat Conv ConvTranspose DepthToSpace GatherElements Gemm"
    " GlobalAveragePool GlobalLpPool GlobalMaxPool GridSample LpPool MaxPool MaxUnpool Pad Resize"
    " Slice SpaceToDepth Split Tile TopK Transpose ";
constexpr std::string_view kGivingBools =
    " Equal Greater GreaterOrEqual IsInf IsNaN Less LessOrEqual ";
constexpr std::string_view kGivingIntegers = " ArgMax ArgMin NonZero Shape Size ";
constexpr std::string_view kGivingIndicesToo = " MaxPool TopK Unique ";

// By ONNX's number.
constexpr ScalarType kNoDtype = ScalarType::Undefined;
constexpr std::array kDtypes = {kNoDtype,
                                at::kFloat,
                                at::kByte,
                                at::kChar,
                                at::kUInt16,
                                at::kShort,
                                at::kInt,
                                at::kLong,
                                kNoDtype,
                                at::kBool,
                                at::kHalf,
                                at::kDouble,
                                at::kUInt32,
                                at::kUInt64,
                                at::kComplexFloat,
                                at::kComplexDouble,
                                at::kBFloat16,
                                at::kFloat8_e4m3fn,
                                at::kFloat8_e4m3fnuz,
                                at::kFloat8_e5m2,
                                at::kFloat8_e5m2fnuz};

bool is_among(const OnnxNode& node, std::string_view types) {
  return types.find(' ' + node.type + ' ') != std::string_view::npos;
}

template <class Content>
const Content* attribute_of(const OnnxNode& node, std::string_view name) {
  const auto found = std::ranges::find(node.attributes, name, &OnnxAttribute::name);
  return found == node.attributes.end() ? nullptr : std::get_if<Content>(&found->content);
}

ScalarType dtype_of_result(const OnnxNode& node, size_t index) {
  for (const char* name : {"to", "dtype"}) {
    if (const auto* number = attribute_of<int64_t>(node, name)) return kDtypes.at(*number);
  }
  if (const auto* value = attribute_of<at::Tensor>(node, "value")) return value->scalar_type();
  if (is_among(node, kGivingBools)) return at::kBool;
  if (is_among(node, kGivingIntegers) || (index > 0 && is_among(node, kGivingIndicesToo)))
    return at::kLong;
  if (node.type == "If")
    return attribute_of<NestedGraph>(node, "then_branch")->outputs.at(index).dtype();
  if (const auto* body = attribute_of<NestedGraph>(node, "body"))
    return body->outputs.at(index + (node.type == "Loop" ? 1 : 0)).dtype();
  if (node.type == "OneHot" || node.type == "Where") return node.inputs.back().dtype();
  return node.inputs.empty() ? at::kFloat : node.inputs[0].dtype();
}

std::optional<Ints> broadcast_sizes(const Wires& inputs) {
  Ints sizes;
  for (const Wire& input : inputs) {
    if (!input.has_rank()) return {};
    if (input.rank() > std::ssize(sizes))
      sizes.insert(sizes.begin(), input.rank() - sizes.size(), 1);
    auto size = sizes.end() - input.rank();
    for (const int64_t own : input.sizes()) {
      if (*size == 1 || (*size == kDynamic && own != 1)) *size = own;
      ++size;
    }
  }
  return sizes;
}

bool keeps_reduced_dims(const OnnxNode& node) {
  const auto* keeps = attribute_of<int64_t>(node, "keepdims");
  return (node.type.starts_with("Reduce") || node.type.starts_with("Arg")) &&
         (keeps == nullptr || *keeps != 0);
}

std::optional<Ints> sizes_of_result(const OnnxNode& node, size_t index) {
  if (is_among(node, kBroadcasting)) return broadcast_sizes(node.inputs);
  if (node.inputs.empty() || !node.inputs[0].has_rank()) return {};
  const Wire& first = node.inputs[0];
  if (index == 0 && is_among(node, kKeepingSizes)) return first.sizes();
  if (is_among(node, kKeepingRank) || keeps_reduced_dims(node)) return Ints(first.rank(), kDynamic);
  return {};
}

}  // namespace

int64_t dtype_number(ScalarType dtype) {
  const auto found = std::ranges::find(kDtypes, dtype);
  if (found == kDtypes.end() || dtype == kNoDtype) refuse("ONNX has no tensors of ", dtype);
  return found - kDtypes.begin();
}

Wires op_results(std::string_view type, const Wires& inputs, size_t count,
                 OnnxAttributes attributes) {
  const auto node = std::make_shared<OnnxNode>();
  node->type = type;
  node->inputs = inputs;
  while (!node->inputs.empty() && !node->inputs.back()) node->inputs.pop_back();
  node->attributes = std::move(attributes);
  node->output_count = count;
  Wires results;
  results.reserve(count);
  for (size_t i = 0; i < count; ++i)
    results.emplace_back(node, i, dtype_of_result(*node, i), sizes_of_result(*node, i));
  return results;
}

Wire op(std::string_view type, std::initializer_list<WireOrNumber> inputs,
        OnnxAttributes attributes) {
  const auto* first = std::find_if_not(inputs.begin() + (type == "Where" ? 1 : 0), inputs.end(),
                                       std::mem_fn(&WireOrNumber::is_number));
  const ScalarType dtype =
      first == inputs.end() ? at::kLong : first->or_constant(at::kLong).dtype();
  Wires wires;
  for (const WireOrNumber& input : inputs) wires.push_back(input.or_constant(dtype));
  return op_results(type, wires, 1, std::move(attributes))[0];
}

}  // namespace firesteel::detail::onnx
