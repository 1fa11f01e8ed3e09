#pragma once

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include "examples/fashion_mnist/flags.h"

/// Shows the run in the terminal, and logs it to `out` and to whatever the flags add.
firesteel::Logger attach_logging(firesteel::SupervisedEngine& trainer,
                                 firesteel::SupervisedEngine& evaluator,
                                 const torch::nn::Sequential& model,
                                 torch::optim::Optimizer& optimizer, const Flags& flags,
                                 const std::filesystem::path& out);
