#pragma once

// Compares a formula under the trainer, captured and not, with LibTorch in double precision.

#include <ATen/Version.h>
#include <ATen/record_function.h>
#include <torch/torch.h>

#include <set>
#include <source_location>

#include "firesteel/train/trainer.h"
#include "tests/support/support.h"

namespace firesteel::testing {

using Tensors = std::vector<at::Tensor>;
using Formula = std::function<at::Tensor(const Tensors&)>;
using torch::randn;

/// A trainer for the sum of `formula(operands)` with the target as its weights. It changes nothing.
inline SupervisedEngine trainer_of(const Formula& formula, const Tensors& operands,
                                   const TrainerOptions<>& options) {
  for (const at::Tensor& operand : operands) operand.set_requires_grad(true);
  return create_supervised_trainer(
      [=](const at::Tensor& /*x*/) { return formula(operands); }, torch::optim::SGD(operands, 0),
      [](const at::Tensor& out, const at::Tensor& weights) { return (out * weights).sum(); },
      options);
}

inline ::testing::AssertionResult matches(const at::Tensor& actual, const at::Tensor& exact) {
  const double largest = exact.abs().nan_to_num(0, 0, 0).max().item<double>();
  return close(actual, exact.to(at::kFloat), 0, 2e-5 * largest + 1e-5);
}

inline void expect_right_with(const Formula& formula, const Tensors& operands, bool capture) {
  int calls = 0;
  const Formula counted = [&](const Tensors& given) { return ++calls, formula(given); };
  auto trainer = trainer_of(counted, operands, {.capture = capture});
  for (int step = 0; step < 2; ++step) {
    Tensors exact;
    for (const at::Tensor& operand : operands) {
      exact.push_back(operand.detach().neg_().to(at::kDouble).set_requires_grad(true));
    }
    const at::Tensor out = formula(exact);
    const at::Tensor weights = torch::randn_like(out, at::kFloat);
    (out * weights).sum().backward();
    trainer.step({weights, weights});
    EXPECT_TRUE(matches(trainer.state().output.y_pred, out.detach()));
    for (size_t i = 0; i < operands.size(); ++i) {
      EXPECT_TRUE(matches(operands[i].grad(), exact[i].grad())) << "gradient " << i;
    }
  }
  EXPECT_EQ(calls, capture ? 1 : 2);
}

inline void expect_right(const Formula& formula, const Tensors& operands,
                         std::source_location where = std::source_location::current()) {
  for (const bool capture : {false, true}) {
    SCOPED_TRACE(detail::concat("line ", where.line(), ", capture ", capture, ", shapes from ",
                                operands.front().sizes(), " to ", operands.back().sizes()));
    expect_right_with(formula, operands, capture);
  }
}

// Here float32 itself is coarse, so the peer is LibTorch in the same precision.
inline void expect_finite(const Formula& formula, const Tensors& operands,
                          std::source_location where = std::source_location::current()) {
  const at::Tensor out = formula(operands);
  const at::Tensor weights = torch::randn_like(out);
  for (const bool capture : {false, true}) {
    SCOPED_TRACE(detail::concat("line ", where.line(), ", capture ", capture));
    auto trainer = trainer_of(formula, operands, {.capture = capture});
    for (int step = 0; step < 2; ++step) trainer.step({weights, weights});
    EXPECT_TRUE(trainer.state().output.loss.isfinite().item<bool>());
    EXPECT_TRUE(
        close(trainer.state().output.y_pred, out, 0, 1e-2 * out.abs().max().item<double>()));
    for (const at::Tensor& operand : operands) {
      EXPECT_TRUE(operand.grad().isfinite().all().item<bool>());
    }
  }
}

inline bool has_kernels() { return at::get_cpu_capability().starts_with("AVX"); }

/// The operators that this thread calls in `work`, as "aten::add".
inline std::set<std::string> operators_called_by(const std::function<void()>& work) {
  static std::set<std::string> called;
  const auto handle = at::addThreadLocalCallback(at::RecordFunctionCallback(
      [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
        called.insert(call.name());
        return nullptr;
      }));
  work();
  at::removeCallback(handle);
  return std::exchange(called, {});
}

inline at::Tensor image(at::IntArrayRef sizes) {
  return randn(sizes).to(at::MemoryFormat::ChannelsLast);
}

class Kernels : public ::testing::TestWithParam<int> {
 protected:
  Kernels() { torch::set_num_threads(GetParam()); }
  ~Kernels() override { torch::set_num_threads(threads_); }

 private:
  int threads_ = torch::get_num_threads();
};

}  // namespace firesteel::testing
