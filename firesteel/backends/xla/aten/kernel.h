#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include "firesteel/backends/xla/aten/lowering.h"

namespace firesteel::detail::xla {

/// Where an operator's new results get the order of their strides.
enum class ResultLayout : uint8_t { contiguous, like_operands, like_self };

/// Runs a lowering as the kernel of one form of its operator: functional, in-place or `out`.
class LoweredKernel final : public c10::OperatorKernel {
 public:
  LoweredKernel(OperatorLowering lowering, const c10::OperatorHandle& form, bool is_pointwise);

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys,
                  torch::jit::Stack* stack) const;

 private:
  using Arguments = c10::ArrayRef<c10::IValue>;
  using Results = c10::SmallVector<c10::IValue, 3>;

  c10::DeviceIndex check_arguments(Arguments arguments, const c10::FunctionSchema& schema) const;
  void check_target(size_t target, const Lazy& result, Arguments arguments) const;
  Results record(Arguments arguments, const c10::FunctionSchema& schema,
                 c10::DeviceIndex device) const;

  OperatorLowering lowering_;
  const char* name_;
  bool is_pointwise_;
  ResultLayout layout_;
  bool takes_complex_;
  bool fills_;
  bool is_out_ = false;
  std::vector<size_t> targets_;  // The arguments that receive the results. Empty if they are new.
};

}  // namespace firesteel::detail::xla
