#pragma once

// What a rule gets: one call of an ATen operator, with its arguments under their names in the
// schema.

#include "firesteel/core/refusal.h"
#include "firesteel/formats/onnx/builder/wire.h"

namespace firesteel::detail::graph {
struct ModelArgument;
struct ModelBody;
struct ModelNode;
struct SlotType;
}  // namespace firesteel::detail::graph

namespace firesteel::detail::onnx {

/// A rule calls `refuse` with only the cause. The operator and its place are added.
class OpCall {
 public:
  using Name = std::string_view;

  OpCall(const graph::ModelNode& node, const graph::ModelBody& body, const Wires& slots,
         const std::vector<bool>& is_read)
      : node_(node), body_(body), slots_(slots), is_read_(is_read) {}

  /// The two parts of "aten::add.Tensor" after the colons.
  Name name() const;
  Name overload() const;
  /// Whether the schema has that argument, and it is neither None nor an undefined tensor.
  bool has(Name name) const;
  /// Whether the schema has it and it is a list.
  bool is_list(Name name) const;
  /// Whether it is a Scalar, or a number that stands for a tensor. It may be computed.
  bool is_number(Name name) const;
  /// Whether it is known now, with all its items, and not computed from a size.
  bool is_fixed(Name name) const;

  /// The first argument, whatever its name.
  Wire self() const;
  /// A tensor, or any number as rank 0, be it fixed or computed. No wire unless `has(name)`.
  Wire tensor(Name name) const;
  Wire tensor(Name name, ScalarType dtype) const;
  /// The items of a list of tensors or of numbers. No wire for an item that is None.
  Wires tensors(Name name) const;
  /// The dtype to which PyTorch promotes those arguments. Those that it lacks are passed over.
  ScalarType promoted(std::initializer_list<Name> names) const;
  /// A list of ints, or a single one, as an int64 vector. Its items may be computed.
  Wire int_list(Name name) const;

  // These refuse an argument that is computed from a size.
  c10::Scalar scalar(Name name) const;
  int64_t integer(Name name) const;
  double real(Name name) const;
  bool flag(Name name) const;
  std::string text(Name name) const;
  ScalarType dtype(Name name) const;
  /// Empty unless `has(name)`. A single int is a list of one. With `count`, one item is repeated.
  Ints ints(Name name, size_t count = 1) const;
  std::vector<double> reals(Name name) const;
  /// An int, as a dim of the first argument that counts from the front.
  int64_t dim(Name name = "dim") const;

  /// Lists of results are laid flat. A result that is not used may have no type.
  size_t result_count() const;
  bool is_used(size_t result) const;
  ScalarType result_dtype(size_t result = 0) const;
  int64_t result_rank(size_t result = 0) const { return std::ssize(result_sizes(result)); }
  /// Each is fixed, or `kDynamic`.
  Ints result_sizes(size_t result = 0) const;

 private:
  const graph::ModelArgument& argument(Name name) const;

  const graph::ModelNode& node_;
  const graph::ModelBody& body_;
  const Wires& slots_;
  const std::vector<bool>& is_read_;
};

/// The wire of a slot or of a constant. No wire for None.
Wire wire_of(const graph::ModelArgument& argument, const Wires& slots);
/// Those of the wire of such a slot.
ScalarType dtype_in(const graph::SlotType& type);
Ints sizes_in(const graph::SlotType& type);

}  // namespace firesteel::detail::onnx
