#include "firesteel/formats/onnx/builder/op_call.h"

#include <ATen/native/TypeProperties.h>
#include <ATen/ops/empty.h>

#include <algorithm>

#include "firesteel/formats/onnx/builder/operations.h"
#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::onnx {
namespace {

using graph::ModelArgument;
using graph::SlotType;

bool holds_list(const ModelArgument& argument) {
  return argument.kind == ModelArgument::Kind::list || argument.constant.isList();
}

// What is no list is a list of one.
std::vector<ModelArgument> items_in(const ModelArgument& argument) {
  if (argument.kind == ModelArgument::Kind::list) return argument.items;
  if (!argument.constant.isList()) return {argument};
  std::vector<ModelArgument> items;
  for (const c10::IValue& item : argument.constant.toListRef()) items.push_back({.constant = item});
  return items;
}

c10::Scalar fixed_number(const Wire& wire, std::string_view name) {
  const std::optional<c10::Scalar> number = wire.number();
  if (!wire) refuse("its argument '", name, "' is None, and ONNX needs a number");
  if (!number)
    refuse("its argument '", name, "' is computed at each run, and ONNX needs a fixed one");
  return *number;
}

}  // namespace

Wire wire_of(const ModelArgument& argument, const Wires& slots) {
  if (argument.kind == ModelArgument::Kind::slot) {
    const Wire& wire = slots[argument.slot];
    return argument.cast == ModelArgument::Cast::real ? cast(wire, at::kDouble) : wire;
  }
  const c10::IValue& value = argument.constant;
  if (value.isTensor()) return value.toTensor().defined() ? constant(value.toTensor()) : Wire();
  if (value.isScalar()) return constant(value.toScalar(), value.toScalar().type());
  if (!value.isNone() || argument.kind != ModelArgument::Kind::constant)
    refuse("expected a tensor or a number, got ",
           holds_list(argument) ? "a list" : value.tagKind());
  return {};
}

OpCall::Name OpCall::name() const {
  const Name whole = node_.op->operator_name().name;
  return whole.substr(whole.rfind(':') + 1);
}

OpCall::Name OpCall::overload() const { return node_.op->operator_name().overload_name; }

const ModelArgument& OpCall::argument(Name name) const {
  const ModelArgument* found = node_.find(name);
  if (found == nullptr) refuse("this form of it, with no argument '", name, "', has no rule");
  return *found;
}

bool OpCall::has(Name name) const {
  const ModelArgument* found = node_.find(name);
  if (found == nullptr) return false;
  if (found->kind == ModelArgument::Kind::slot) return static_cast<bool>(slots_[found->slot]);
  if (found->kind != ModelArgument::Kind::constant) return true;
  const c10::IValue& value = found->constant;
  return value.isTensor() ? value.toTensor().defined() : !value.isNone();
}

bool OpCall::is_list(Name name) const { return has(name) && holds_list(argument(name)); }

bool OpCall::is_number(Name name) const {
  if (!has(name)) return false;
  const ModelArgument& given = argument(name);
  if (given.kind == ModelArgument::Kind::slot)
    return body_.types[given.slot].kind != SlotType::Kind::tensor;
  if (!given.constant.isTensor()) return given.constant.isScalar();
  return given.constant.toTensor().unsafeGetTensorImpl()->is_wrapped_number();
}

bool OpCall::is_fixed(Name name) const {
  bool is_known = true;
  if (has(name)) {
    argument(name).for_each_slot(
        [&](graph::Slot slot) { is_known &= slots_[slot].contents().defined(); });
  }
  return is_known;
}

Wire OpCall::self() const { return wire_of(node_.arguments.at(0), slots_); }
Wire OpCall::tensor(Name name) const {
  return has(name) ? wire_of(argument(name), slots_) : Wire();
}
Wire OpCall::tensor(Name name, ScalarType dtype) const { return cast(tensor(name), dtype); }

Wires OpCall::tensors(Name name) const {
  Wires wires;
  if (!has(name)) return wires;
  for (const ModelArgument& item : items_in(argument(name))) wires.push_back(wire_of(item, slots_));
  return wires;
}

ScalarType OpCall::promoted(std::initializer_list<Name> names) const {
  at::native::ResultTypeState state;
  for (const Name name : names) {
    for (const Wire& wire : tensors(name)) {
      if (!wire) continue;
      const at::Tensor like = at::empty(Ints(wire.rank() == 0 ? 0 : 1, 0), wire.dtype());
      if (is_number(name)) like.unsafeGetTensorImpl()->set_wrapped_number(true);
      state = at::native::update_result_type_state(like, state);
    }
  }
  return at::native::result_type(state);
}

Wire OpCall::int_list(Name name) const { return onnx::int_list(tensors(name)); }

c10::Scalar OpCall::scalar(Name name) const {
  return fixed_number(wire_of(argument(name), slots_), name);
}

int64_t OpCall::integer(Name name) const { return scalar(name).toLong(); }
double OpCall::real(Name name) const { return scalar(name).toDouble(); }
bool OpCall::flag(Name name) const { return scalar(name).toBool(); }
std::string OpCall::text(Name name) const { return argument(name).constant.toStringRef(); }
ScalarType OpCall::dtype(Name name) const { return argument(name).constant.toScalarType(); }

Ints OpCall::ints(Name name, size_t count) const {
  Ints numbers;
  for (const Wire& item : tensors(name)) numbers.push_back(fixed_number(item, name).toLong());
  return numbers.size() == 1 ? Ints(count, numbers[0]) : numbers;
}

std::vector<double> OpCall::reals(Name name) const {
  std::vector<double> numbers;
  for (const Wire& item : tensors(name)) numbers.push_back(fixed_number(item, name).toDouble());
  return numbers;
}

int64_t OpCall::dim(Name name) const { return self().axis(integer(name)); }

size_t OpCall::result_count() const { return node_.results.size(); }

bool OpCall::is_used(size_t result) const {
  return result < result_count() && node_.results[result] != graph::kNoSlot &&
         is_read_[node_.results[result]];
}

ScalarType OpCall::result_dtype(size_t result) const {
  const graph::Slot slot = node_.results.at(result);
  return slot == graph::kNoSlot ? ScalarType::Undefined : dtype_in(body_.types[slot]);
}

Ints OpCall::result_sizes(size_t result) const {
  const graph::Slot slot = node_.results.at(result);
  return slot == graph::kNoSlot ? Ints() : sizes_in(body_.types[slot]);
}

ScalarType dtype_in(const SlotType& type) {
  if (type.kind == SlotType::Kind::integer) return at::kLong;
  if (type.kind == SlotType::Kind::real) return at::kDouble;
  return type.kind == SlotType::Kind::boolean ? at::kBool : type.dtype;
}

Ints sizes_in(const SlotType& type) {
  Ints sizes;
  if (type.kind != SlotType::Kind::tensor) return sizes;
  for (const graph::SlotSize& size : type.sizes)
    sizes.push_back(size.symbol ? kDynamic : size.example);
  return sizes;
}

}  // namespace firesteel::detail::onnx
