#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <string_view>

namespace firesteel::detail::xla {

/// Runs the call on the CPU, with its strides, aliases and mutations, and counts it. `reason` says
/// why it was not lowered.
void fall_back(const c10::OperatorHandle& op, torch::jit::Stack& stack, std::string_view reason);

/// Whether ATen writes `op` in terms of other operators alone.
bool is_composite(const c10::OperatorHandle& op);

/// Calls `visit` on each defined tensor of a tensor, or of a list of them.
template <class Visit>
void for_each_tensor(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined()) visit(value.toTensor());
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) {
      if (item.isTensor() && item.toTensor().defined()) visit(item.toTensor());
    }
  }
}

inline bool is_written(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

}  // namespace firesteel::detail::xla
