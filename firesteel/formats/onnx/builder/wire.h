#pragma once

// The values of an ONNX graph. A wire owns the nodes that compute it, so there is no graph to add
// to: the file gets the nodes that its outputs need, and equal nodes and constants once.

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace firesteel::detail::onnx {

using c10::ScalarType;
using Ints = std::vector<int64_t>;

/// In place of a size that is not fixed.
inline constexpr int64_t kDynamic = -1;

struct OnnxNode;

/// A tensor. A number is one of rank 0: an int64, a double or a bool.
class Wire {
 public:
  /// No tensor, as for an optional input or an unused result.
  Wire() = default;
  Wire(std::shared_ptr<const OnnxNode> node, size_t index, ScalarType dtype,
       std::optional<Ints> sizes);
  // Out of line, so that rules compile quickly.
  Wire(const Wire&);
  Wire(Wire&&) noexcept;
  Wire& operator=(const Wire&);
  Wire& operator=(Wire&&) noexcept;
  ~Wire();

  explicit operator bool() const { return node_ != nullptr; }
  ScalarType dtype() const { return dtype_; }
  bool is_floating() const { return c10::isFloatingType(dtype_); }

  /// The rank is known for arguments, and for what the functions of operations.h return. `op` says
  /// when it knows it.
  bool has_rank() const { return sizes_.has_value(); }
  int64_t rank() const { return std::ssize(sizes()); }
  /// Each is fixed, or `kDynamic`.
  const Ints& sizes() const;
  int64_t size(int64_t dim) const { return sizes()[axis(dim)]; }
  bool has_fixed_sizes() const;
  /// `dim` counted from the front. As in PyTorch, rank 0 takes 0 and -1.
  int64_t axis(int64_t dim) const;

  /// The same wire, with what the caller knows of it. These add no node.
  Wire with_rank(int64_t rank) const;
  Wire with_sizes(Ints sizes) const;
  Wire with_dtype(ScalarType dtype) const;

  /// Its values on the CPU if it is a constant, or else undefined. A weight is no constant.
  at::Tensor contents() const;
  /// Its value, if it is a constant of one element.
  std::optional<c10::Scalar> number() const;
  /// Whether it is a constant, a weight, or a weight that only changed its layout or dtype.
  bool is_stored() const;

  const OnnxNode* node() const { return node_.get(); }
  size_t index() const { return index_; }

 private:
  friend struct OnnxNode;

  std::shared_ptr<const OnnxNode> node_;
  size_t index_ = 0;
  ScalarType dtype_ = ScalarType::Undefined;
  std::optional<Ints> sizes_;
};

using Wires = std::vector<Wire>;

/// A wire, or a number that takes its dtype from the wires beside it.
class WireOrNumber {
 public:
  WireOrNumber(Wire wire) : wire_(std::move(wire)) {}  // NOLINT(*-explicit-*)
  template <class Number>
    requires std::is_arithmetic_v<Number>
  WireOrNumber(Number number) : number_(number) {}  // NOLINT(*-explicit-*)

  bool is_number() const { return number_.has_value(); }
  /// A wire stays as it is.
  Wire or_constant(ScalarType dtype) const;

 private:
  Wire wire_;
  std::optional<c10::Scalar> number_;
};

/// The body of an If, a Loop or a Scan. It may read the wires around it.
struct NestedGraph {
  Wires inputs;
  Wires outputs;
  uint64_t start = 0;  ///< Nodes with a lower `order` are outside it.
};

/// As in {"axis", 1}, {"alpha", 0.5}, {"mode", "reflect"} and {"pads", Ints{1, 1}}.
struct OnnxAttribute {
  using Content = std::variant<int64_t, double, std::string, Ints, std::vector<float>,
                               std::vector<std::string>, at::Tensor, NestedGraph>;

  OnnxAttribute(std::string name, int value);
  OnnxAttribute(std::string name, bool value);
  OnnxAttribute(std::string name, int64_t value);
  OnnxAttribute(std::string name, double value);
  OnnxAttribute(std::string name, const char* value);
  OnnxAttribute(std::string name, ScalarType value);  ///< As ONNX's number for it.
  OnnxAttribute(std::string name, Content value);

  std::string name;
  Content content;
};

using OnnxAttributes = std::vector<OnnxAttribute>;

/// Adds a node of ONNX's operator `type`. Its dtype is that of its first input, except where ONNX
/// fixes another (comparisons, Where, Shape, ArgMax, `to`, `dtype` ...); see `Wire::with_dtype`.
/// Its sizes are known if the operator is elementwise, and its rank if it keeps that of its first
/// input (Conv, pools, norms, Pad, Resize, Slice, Scatter*, TopK ...); see `Wire::with_rank`. A
/// number among the inputs gets the dtype of the first wire. Nothing is cast.
Wire op(std::string_view type, std::initializer_list<WireOrNumber> inputs,
        OnnxAttributes attributes = {});
/// As `op`, with `count` outputs. The indices of TopK, MaxPool and Unique are int64.
Wires op_results(std::string_view type, const Wires& inputs, size_t count,
                 OnnxAttributes attributes = {});

Wire constant(const at::Tensor& values);
Wire constant(const c10::Scalar& number, ScalarType dtype);
/// An int64 of rank 0.
Wire integer(int64_t number);
/// An int64 vector.
Wire integers(const Ints& numbers);

/// A new input of a graph.
Wire placeholder(ScalarType dtype, std::optional<Ints> sizes);
/// Calls `build` on new inputs with the dtypes and ranks of `like`.
NestedGraph nested(const Wires& like, const std::function<Wires(const Wires&)>& build);

}  // namespace firesteel::detail::onnx
