// bench_steps SYSTEM WORKLOAD: for each count on stdin, takes that many training steps and prints
// the seconds that they took. compare.py drives it.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <chrono>
#include <iostream>

#include "benchmarks/steps/workloads.h"

namespace fs = firesteel;

namespace {

constexpr double kRate = 1e-3;

void serve(const std::function<void(int64_t)>& take_steps) {
  for (int64_t steps = 0; std::cin >> steps;) {
    const auto start = std::chrono::steady_clock::now();
    take_steps(steps);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    std::cout << taken.count() << '\n' << std::flush;
  }
}

void serve_plain_loop(Workload work) {
  torch::optim::AdamW optimizer(work.model->parameters(), kRate);
  serve([&](int64_t steps) {
    for (int64_t i = 0; i < steps; ++i) {
      optimizer.zero_grad();
      torch::nn::functional::cross_entropy(work.model->forward(work.inputs), work.targets)
          .backward();
      optimizer.step();
    }
  });
}

void serve_trainer(Workload work, torch::Device device) {
  work.model->to(device);
  const std::vector<torch::data::Example<>> data{{work.inputs.to(device), work.targets.to(device)}};
  fs::AdamW optimizer(work.model->parameters(), kRate);
  auto trainer =
      fs::create_supervised_trainer(work.model, optimizer, torch::nn::CrossEntropyLoss());
  serve([&](int64_t steps) {
    trainer.run(data, {.max_epochs = 1, .epoch_length = steps, .restart = true});
    fs::wait(device);
  });
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  TORCH_CHECK(arguments.size() == 2, "usage: bench_steps SYSTEM WORKLOAD");
  const std::string& system = arguments[0];
  torch::set_num_threads(2);
  torch::manual_seed(0);
  if (system == "libtorch") {
    serve_plain_loop(make_workload(arguments[1]));
  } else {
    TORCH_CHECK(system == "firesteel" || system == "firesteel-xla", "unknown system '", system,
                "'");
    serve_trainer(make_workload(arguments[1]), fs::device(system == "firesteel" ? "cpu" : "xla"));
  }
}
