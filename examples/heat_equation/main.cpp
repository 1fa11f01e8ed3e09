// A solver of the heat equation owns the main loop, and steps a trainer from inside it. The model
// learns to leap over many of the solver's steps at once. In the end both are compared with the
// analytic solution, from a start that neither has seen.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <numbers>

#include "examples/heat_equation/model.h"
#include "examples/support/program.h"

namespace fs = firesteel;
using torch::Tensor;

namespace {

// du/dt = d²u/dx² for x from 0 to 1, with u = 0 at both ends.
constexpr double kDx = 1.0 / (kPoints + 1);
constexpr double kDt = 0.25 * kDx * kDx;
constexpr int64_t kStepsInLeap = 50;

// Explicit finite differences for several rods, in memory of the solver's own.
class Rods {
 public:
  explicit Rods(const Tensor& start)
      : heat_(start.data_ptr<double>(), start.data_ptr<double>() + start.numel()) {}

  void advance() {
    for (double* u = heat_.data(); u != heat_.data() + heat_.size(); u += kPoints) {
      double left = 0;
      for (int64_t i = 0; i < kPoints; ++i) {
        const double right = i + 1 < kPoints ? u[i + 1] : 0;
        left = std::exchange(u[i], u[i] + kDt / (kDx * kDx) * (left - 2 * u[i] + right));
      }
    }
  }

  Tensor heat() const { return torch::tensor(heat_, torch::kFloat).view({-1, kPoints}); }

 private:
  std::vector<double> heat_;
};

// The solution at `time` for a rod that starts as min(x, 1 - x), from its Fourier series.
Tensor analytic(double time) {
  const Tensor x = torch::arange(1, kPoints + 1, torch::kDouble) * kDx;
  const Tensor k = torch::arange(1, 2000, 2, torch::kDouble).unsqueeze(1) * std::numbers::pi;
  return (4 * (k / 2).sin() / k.square() * (-time * k.square()).exp() * (k * x).sin()).sum(0);
}

double relative_error(const Tensor& value, const Tensor& exact) {
  return ((value.cpu() - exact).norm() / exact.norm()).item<double>();
}

fs::Dict solve_and_learn(int64_t leaps, const Setup& setup) {
  torch::nn::Linear model = make_leap();
  model->to(setup.device);
  fs::Adam optimizer(model->parameters(), 1e-2);
  auto trainer = fs::create_supervised_trainer(model, optimizer, torch::nn::MSELoss());
  fs::WarmupCosineScheduler(optimizer, {.total_steps = leaps}).attach(trainer);
  fs::ProgressBar({.table = false}).attach(trainer);

  const auto random_rods = [] { return Rods(torch::randn({32, kPoints}, torch::kDouble)); };
  Rods rods = random_rods();
  Tensor before = rods.heat();
  trainer.start({.max_iters = leaps});
  for (int64_t step = 1; step <= leaps * kStepsInLeap; ++step) {
    rods.advance();
    if (step % kStepsInLeap != 0) continue;
    trainer.step({before, rods.heat()});
    if (step % (4 * kStepsInLeap) == 0) rods = random_rods();  // These have become too smooth.
    before = rods.heat();
  }
  trainer.finish();
  fs::save_safetensors(setup.out / "model.safetensors", fs::state_dict(model));

  constexpr int64_t kTestLeaps = 20;
  const torch::NoGradGuard no_grad;
  Rods rod(analytic(0));
  Tensor predicted = rod.heat().to(setup.device);
  for (int64_t leap = 0; leap < kTestLeaps; ++leap) predicted = model(predicted);
  for (int64_t step = 0; step < kTestLeaps * kStepsInLeap; ++step) rod.advance();
  const Tensor exact = analytic(kTestLeaps * kStepsInLeap * kDt);
  return {{"solver_error", relative_error(rod.heat(), exact)},
          {"model_error", relative_error(predicted, exact)},
          {"optimizer_steps", trainer.state().optimizer_steps}};
}

}  // namespace

int main(int argc, char** argv) {
  int64_t leaps = 3000;
  const Program program{
      .name = "heat_equation",
      .description = "Trains a model from inside the main loop of a heat-equation solver.",
      .example = "--device xla --leaps 5000",
      .flags = {{"--leaps", &leaps, "How long the solver runs; each leap is one training step"}}};
  return run_program(program, argc, argv,
                     [&](const Setup& setup) { return solve_and_learn(leaps, setup); });
}
