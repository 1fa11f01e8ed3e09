// For conformance.py: runs a function of Python's as the model of a training step.

#include <torch/library.h>
#include <torch/torch.h>

#include "firesteel/train/trainer.h"

namespace {

using Tensors = std::vector<at::Tensor>;

Tensors handed;  // From the function to the step, and from the step to Python.

void give(Tensors tensors) { handed = std::move(tensors); }

/// `function` is the address of a C function that calls `give`. Returns what the step made of those
/// tensors, which with capture are the replay's.
Tensors step(int64_t function, bool capture) {
  const at::Tensor weight = torch::zeros({}, at::requires_grad());
  auto trainer = firesteel::create_supervised_trainer(
      [&](const at::Tensor& /*x*/) {
        std::bit_cast<void (*)()>(function)();
        return std::exchange(handed, {});
      },
      torch::optim::SGD({weight}, 0),
      [&](const Tensors& /*out*/, const at::Tensor& y) { return weight * y; },
      firesteel::TrainerOptions{
          .capture = capture,
          .output_transform = [](const auto& /*x*/, const auto& /*y*/, const Tensors& out,
                                 const auto& /*loss*/) { return out; }});
  trainer.step({weight.detach().clone(), weight.detach().clone()});
  return trainer.state().output;
}

TORCH_LIBRARY(step_runner, library) {
  library.def("give", give);
  library.def("step", step);
}

}  // namespace
