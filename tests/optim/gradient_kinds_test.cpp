// Complex and sparse gradients, through the trainer's whole step.

#include "firesteel/optim/clip.h"
#include "firesteel/optim/fused.h"
#include "firesteel/train/trainer.h"
#include "tests/optim/oracle.h"

namespace {

using fs::testing::close;
using fs::testing::device;
using torch::Tensor;
namespace optim = torch::optim;
using Tensors = std::vector<Tensor>;
using Term = Tensor (*)(const Tensor& weight, const Tensor& x);

class GradientKinds : public fs::testing::WithPython {
 protected:
  template <class Ours, class Stock, class Options>
  static void check(const std::string& kind, const std::string& name, const Options& options);
};

Tensor complex_term(const Tensor& weight, const Tensor& x) {
  return (weight.conj() * c10::complex<double>(1, 2) - x).abs().square().mean();
}

Tensor sparse_term(const Tensor& weight, const Tensor& x) {
  const Tensor rows = torch::cat({x, x * 2, x}).to(torch::kLong) % 5;
  return (torch::embedding(weight, rows, -1, false, /*sparse=*/true) - x).square().mean();
}

Tensor start(bool is_complex, double shift) {
  const Tensor reals = (torch::arange(10.0) + shift).cos().reshape({5, 2});
  return (is_complex ? torch::view_as_complex(reals) : reals).to(device()).clone().requires_grad_();
}

struct Way {
  fs::AmpMode amp_mode = fs::AmpMode::off;
  bool capture = false;
  int64_t stop = 2;  ///< After this batch, a new program goes on from the first one's state.
};

/// 12 batches, in windows of 2 and clipped. The second weight gets its group after the fourth.
template <class Optimizer, class Options>
Tensor train(bool is_complex, const Options& options, const Way& way) {
  const Term term = is_complex ? complex_term : sparse_term;
  std::vector<torch::data::Example<>> data;
  data.reserve(12);
  for (int i = 0; i < 12; ++i) data.emplace_back(torch::full({1}, i * 1.0), torch::zeros({1}));
  fs::Dict state;
  Tensors weights;
  for (const int64_t end : {way.stop, int64_t{12}}) {
    weights = {start(is_complex, 0), start(is_complex, 0.5)};
    Optimizer optimizer({weights[0]}, options);
    const auto model = [&](const Tensor& x) {
      const Tensor first = term(weights[0], x);
      return optimizer.param_groups().size() == 1 ? first : first + term(weights[1], x + 1);
    };
    auto trainer =
        fs::create_supervised_trainer(std::function<Tensor(const Tensor&)>(model), optimizer,
                                      +[](const Tensor& loss, const Tensor& /*y*/) { return loss; },
                                      {.amp_mode = way.amp_mode,
                                       .gradient_accumulation_steps = 2,
                                       .clip_grad_norm = 4,
                                       .capture = way.capture});
    trainer.on(fs::events::iteration_completed.once(4), [&] {
      optimizer.add_param_group(
          {{weights[1]}, std::make_unique<Options>(Options(options).lr(0.02))});
    });
    trainer.on(fs::events::iteration_completed.once(end), [&] { trainer.interrupt(); });
    if (!state.empty()) trainer.load_state_dict(state);
    trainer.run(data);
    state = trainer.state_dict();
  }
  const Tensor all = torch::cat(weights).detach();
  return (is_complex ? torch::view_as_real(all) : all).flatten();
}

template <class Ours, class Stock, class Options>
void GradientKinds::check(const std::string& kind, const std::string& name,
                          const Options& options) {
  for (const Way& way :
       {Way{.stop = 3}, Way{.amp_mode = fs::AmpMode::fp16}, Way{.capture = true}}) {
    SCOPED_TRACE(c10::str("scaler ", way.amp_mode != fs::AmpMode::off, ", capture ", way.capture));
    expect_as_in_python(c10::str(kind, ' ', name), train<Ours>(kind == "complex", options, way));
    SCOPED_TRACE("LibTorch's optimizer");
    expect_as_in_python(c10::str(kind, ' ', name), train<Stock>(kind == "complex", options, way));
  }
}

TEST_F(GradientKinds, ComplexOnesMatchPython) {
  check<fs::SGD, optim::SGD>("complex", "sgd nesterov",
                             fs::SGDOptions(0.1).momentum(0.8).nesterov(true));
  check<fs::Adam, optim::Adam>("complex", "adam", fs::AdamOptions(0.1));
  check<fs::AdamW, optim::AdamW>("complex", "adamw amsgrad",
                                 fs::AdamWOptions(0.1).amsgrad(true).weight_decay(0.3).eps(0.01));
  check<fs::Adagrad, optim::Adagrad>(
      "complex", "adagrad decay",
      fs::AdagradOptions(0.1).lr_decay(0.1).weight_decay(0.1).initial_accumulator_value(0.5));
}

TEST_F(GradientKinds, SparseOnesMatchPython) {
  if (device().is_xla()) GTEST_SKIP() << "the XLA device has no sparse tensors";
  check<fs::SGD, optim::SGD>("sparse", "sgd", fs::SGDOptions(0.1));
  check<fs::SGD, optim::SGD>("sparse", "sgd nesterov",
                             fs::SGDOptions(0.1).momentum(0.8).nesterov(true));
  check<fs::Adagrad, optim::Adagrad>("sparse", "adagrad", fs::AdagradOptions(0.1));
}

Tensor with_gradient_3_minus_4i() {
  Tensor weight =
      torch::zeros({1}, torch::dtype(torch::kComplexFloat).device(device()).requires_grad(true));
  weight.mutable_grad() =
      torch::full({1}, c10::complex<double>(3, 4), torch::kComplexFloat).to(device()).conj();
  return weight;
}

template <class Optimizer>
Tensor after_one_step() {
  const Tensor weight = with_gradient_3_minus_4i();
  Optimizer({weight}, 0.1).step();
  return torch::view_as_real(weight)[0];
}

TEST(ComplexWeight, EachPartHasMomentsOfItsOwn) {
  const Tensor expected = torch::tensor({-0.1F, 0.1F});
  EXPECT_TRUE(close(after_one_step<fs::Adam>(), expected));
  EXPECT_TRUE(close(after_one_step<fs::AdamW>(), expected));
  EXPECT_TRUE(close(after_one_step<fs::Adagrad>(), expected));
}

TEST(ComplexWeight, ALazilyConjugatedGradientIsUnscaledAndClipped) {
  const Tensor weight = with_gradient_3_minus_4i();
  fs::SGD optimizer({weight}, 1);
  fs::GradScaler({.init_scale = 2}).unscale(optimizer);
  EXPECT_FLOAT_EQ(fs::grad_norm({weight}).item<float>(), 2.5);
  fs::clip_grad_value({weight}, 1.75);
  EXPECT_TRUE(close(torch::view_as_real(weight.grad())[0], torch::tensor({1.5F, -1.75F})));
}

}  // namespace
