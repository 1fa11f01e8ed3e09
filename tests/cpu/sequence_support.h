#pragma once

#include <ATen/record_function.h>

#include <random>

#include "tests/cpu/against_libtorch.h"

namespace firesteel::testing {

inline constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

class SequenceSizes {
 public:
  int64_t from(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(numbers_() % (most - least + 1));
  }
  bool flip() { return from(0, 1) == 1; }

 private:
  std::mt19937 numbers_{21};
};

/// As `expect_right`, for a formula that draws: each side starts from one state of the generator,
/// and must leave it in one state.
inline void expect_same_draws(const Formula& formula, const Tensors& operands, int seed) {
  Tensors exact;
  for (const at::Tensor& operand : operands) {
    exact.push_back(operand.detach().to(at::kDouble).set_requires_grad(true));
  }
  torch::manual_seed(seed);
  const at::Tensor out = formula(exact);
  const at::Tensor next = torch::rand({3});
  const at::Tensor weights = torch::randn_like(out, at::kFloat);
  (out * weights).sum().backward();
  for (const bool capture : {false, true}) {
    SCOPED_TRACE(detail::concat("seed ", seed, ", capture ", capture, ", ", operands[0].sizes()));
    auto trainer = trainer_of(formula, operands, {.capture = capture});
    trainer.step({weights, weights});
    torch::manual_seed(seed);
    trainer.step({weights, weights});
    EXPECT_TRUE(torch::rand({3}).equal(next));
    EXPECT_TRUE(matches(trainer.state().output.y_pred, out.detach()));
    for (size_t i = 0; i < operands.size(); ++i) {
      EXPECT_TRUE(matches(operands[i].grad(), exact[i].grad())) << "gradient " << i;
    }
  }
}

/// The gradient of the formula's square for its first operand, which is then differentiated again.
inline Formula slope_of(const Formula& formula) {
  return [=](const Tensors& t) {
    return torch::autograd::grad({formula(t).square().sum()}, {t[0]}, {}, true, true)[0];
  };
}

inline std::set<std::string> sequence_calls;

/// The names of the operators in the formula's third step.
inline std::set<std::string> calls_of(const Formula& formula, const Tensors& operands,
                                      bool capture) {
  auto trainer = trainer_of(formula, operands, {.capture = capture});
  const torch::data::Example<> batch{randn({1}), randn({1})};
  for (int i = 0; i < 2; ++i) trainer.step(batch);
  const auto handle = at::addThreadLocalCallback(at::RecordFunctionCallback(
      [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
        sequence_calls.insert(call.name());
        return nullptr;
      }));
  trainer.step(batch);
  at::removeCallback(handle);
  return std::exchange(sequence_calls, {});
}

}  // namespace firesteel::testing
