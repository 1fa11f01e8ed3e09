#include "firesteel/formats/onnx/builder/wire.h"

#include <ATen/ops/scalar_tensor.h>
#include <ATen/ops/tensor.h>
#include <c10/util/accumulate.h>

#include <algorithm>
#include <atomic>

#include "firesteel/core/refusal.h"
#include "firesteel/formats/onnx/builder/onnx_node.h"

namespace firesteel::detail::onnx {
namespace {

constexpr int64_t kMostFoldedElements = 256;

uint64_t next_order() {
  static std::atomic<uint64_t> count{0};
  return count++;
}

template <class Change>
Wire with_changed_node(const Wire& result, const Change& change) {
  auto node = std::make_shared<OnnxNode>(*result.node());
  change(*node);
  return {std::move(node), 0, result.dtype(),
          result.has_rank() ? std::optional(result.sizes()) : std::nullopt};
}

}  // namespace

OnnxNode::OnnxNode() : order(next_order()) {}

// In a loop, since a chain of destructors as long as the model would overflow the stack.
OnnxNode::~OnnxNode() {
  while (!inputs.empty()) {
    const Wire last = std::move(inputs.back());
    inputs.pop_back();
    if (last.node_.use_count() != 1) continue;
    Wires& orphans = const_cast<OnnxNode&>(*last.node_).inputs;
    std::ranges::move(orphans, std::back_inserter(inputs));
    orphans.clear();
  }
}

Wire::Wire(std::shared_ptr<const OnnxNode> node, size_t index, ScalarType dtype,
           std::optional<Ints> sizes)
    : node_(std::move(node)), index_(index), dtype_(dtype), sizes_(std::move(sizes)) {}
Wire::Wire(const Wire&) = default;
Wire::Wire(Wire&&) noexcept = default;
Wire& Wire::operator=(const Wire&) = default;
Wire& Wire::operator=(Wire&&) noexcept = default;
Wire::~Wire() = default;

const Ints& Wire::sizes() const {
  if (!node_) refuse("expected a tensor, got None");
  if (!sizes_) refuse("its rule does not know the rank of a result of ", node_->type);
  return *sizes_;
}

bool Wire::has_fixed_sizes() const { return sizes_ && std::ranges::count(*sizes_, kDynamic) == 0; }

int64_t Wire::axis(int64_t dim) const {
  const int64_t count = std::max<int64_t>(rank(), 1);
  if (dim < -count || dim >= count) refuse("a tensor of rank ", rank(), " has no dim ", dim);
  return dim < 0 ? dim + count : dim;
}

Wire Wire::with_rank(int64_t rank) const { return with_sizes(Ints(rank, kDynamic)); }

Wire Wire::with_sizes(Ints sizes) const {
  if (sizes_ && sizes_->size() == sizes.size()) {
    for (size_t i = 0; i < sizes.size(); ++i) {
      if (sizes[i] == kDynamic) sizes[i] = (*sizes_)[i];
    }
  }
  return {node_, index_, dtype_, std::move(sizes)};
}

Wire Wire::with_dtype(ScalarType dtype) const { return {node_, index_, dtype, sizes_}; }

at::Tensor Wire::contents() const {
  return node_ && node_->is_constant() ? node_->values : at::Tensor();
}

std::optional<c10::Scalar> Wire::number() const {
  const at::Tensor values = contents();
  if (!values.defined() || values.numel() != 1) return {};
  return values.item();
}

bool Wire::is_stored() const { return node_ && (node_->values.defined() || node_->fold); }

Wire WireOrNumber::or_constant(ScalarType dtype) const {
  return number_ ? constant(*number_, dtype) : wire_;
}

OnnxAttribute::OnnxAttribute(std::string name, Content value)
    : name(std::move(name)), content(std::move(value)) {}
OnnxAttribute::OnnxAttribute(std::string name, int value)
    : name(std::move(name)), content(int64_t{value}) {}
OnnxAttribute::OnnxAttribute(std::string name, bool value)
    : name(std::move(name)), content(int64_t{value ? 1 : 0}) {}
OnnxAttribute::OnnxAttribute(std::string name, int64_t value)
    : name(std::move(name)), content(value) {}
OnnxAttribute::OnnxAttribute(std::string name, double value)
    : name(std::move(name)), content(value) {}
OnnxAttribute::OnnxAttribute(std::string name, const char* value)
    : name(std::move(name)), content(std::string(value)) {}
OnnxAttribute::OnnxAttribute(std::string name, ScalarType value)
    : name(std::move(name)), content(dtype_number(value)) {}

Wire weight(std::string name, const at::Tensor& values) {
  auto node = std::make_shared<OnnxNode>();
  node->name = std::move(name);
  node->values = values;
  return {std::move(node), 0, values.scalar_type(), values.sizes().vec()};
}

Wire constant(const at::Tensor& values) { return weight("", values.detach().cpu().contiguous()); }

// By way of the widest dtype, so that a number too large for `dtype` is cast as a tensor would be.
Wire constant(const c10::Scalar& number, ScalarType dtype) {
  return constant(at::scalar_tensor(number, number.type()).to(dtype));
}

Wire integer(int64_t number) { return constant(number, at::kLong); }
Wire integers(const Ints& numbers) { return constant(at::tensor(numbers, at::kLong)); }

Wire placeholder(ScalarType dtype, std::optional<Ints> sizes) {
  return {std::make_shared<OnnxNode>(), 0, dtype, std::move(sizes)};
}

NestedGraph nested(const Wires& like, const std::function<Wires(const Wires&)>& build) {
  NestedGraph graph{.start = next_order()};
  for (const Wire& wire : like) {
    const Wire input = placeholder(wire.dtype(), std::nullopt);
    graph.inputs.push_back(wire.has_rank() ? input.with_rank(wire.rank()) : input);
  }
  graph.outputs = build(graph.inputs);
  return graph;
}

Wire folded(const Wire& result, const Fold& fold) {
  if (!result.has_fixed_sizes() || c10::multiply_integers(result.sizes()) > kMostFoldedElements)
    return result;
  std::vector<at::Tensor> values;
  for (const Wire& input : result.node()->inputs) {
    if (!values.emplace_back(input.contents()).defined()) return result;
  }
  return constant(fold(values));
}

Wire rearranged(const Wire& result, const Fold& fold) {
  Wire small = folded(result, fold);
  if (small.is_stored()) return small;
  if (!result.has_fixed_sizes() || !std::ranges::all_of(result.node()->inputs, &Wire::is_stored))
    return result;
  return with_changed_node(result, [&](OnnxNode& node) { node.fold = fold; });
}

Wire named(const Wire& result, std::string name) {
  return with_changed_node(result, [&](OnnxNode& node) { node.name = std::move(name); });
}

}  // namespace firesteel::detail::onnx
