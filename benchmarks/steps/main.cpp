// bench_steps SYSTEM WORKLOAD DEVICE: for each count on stdin, takes that many training steps and
// prints the seconds that they took and the last loss. compare.py drives it.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <chrono>
#include <iostream>

#include "benchmarks/steps/workloads.h"

namespace fs = firesteel;

namespace {

constexpr double kRate = 1e-3;

void serve(const std::function<double(int64_t)>& take_steps) {
  for (int64_t steps = 0; std::cin >> steps;) {
    const auto start = std::chrono::steady_clock::now();
    const double loss = take_steps(steps);
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    std::cout << taken.count() << ' ' << loss << '\n' << std::flush;
  }
}

void serve_engine() {
  auto engine = fs::make_engine<int>([](int batch) { return batch; });
  int64_t calls = 0;
  engine.on(fs::events::iteration_completed, [&] { ++calls; });
  serve([&](int64_t steps) {
    engine.run([] { return 0; }, {.max_epochs = 1, .epoch_length = steps, .restart = true});
    return static_cast<double>(calls);
  });
}

void serve_plain_loop(Workload work, torch::Device device) {
  torch::optim::AdamW optimizer(work.model->parameters(), kRate);
  serve([&](int64_t steps) {
    torch::Tensor loss;
    for (int64_t i = 0; i < steps; ++i) {
      optimizer.zero_grad();
      loss = torch::nn::functional::cross_entropy(work.model->forward(work.inputs), work.targets);
      loss.backward();
      optimizer.step();
    }
    fs::wait(device);
    return loss.item<double>();
  });
}

void serve_trainer(Workload work, torch::Device device, const fs::TrainerOptions<>& options) {
  fs::AdamW optimizer(work.model->parameters(), kRate);
  auto trainer =
      fs::create_supervised_trainer(work.model, optimizer, torch::nn::CrossEntropyLoss(), options);
  serve([&](int64_t steps) {
    const std::vector<torch::data::Example<>> data(steps, {work.inputs, work.targets});
    trainer.run(data, {.max_epochs = 1, .epoch_length = steps, .restart = true});
    fs::wait(device);
    return trainer.state().output.loss.item<double>();
  });
}

fs::TrainerOptions<> options_of(const std::string& system) {
  if (system == "firesteel-tuned" || system == "firesteel-xla") {
    return {.capture = true, .channels_last = true, .keep_gradients = false, .keep_y_pred = false};
  }
  TORCH_CHECK(system == "firesteel", "unknown system '", system, "'");
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  TORCH_CHECK(arguments.size() == 3, "usage: bench_steps SYSTEM WORKLOAD DEVICE");
  const std::string& system = arguments[0];
  if (arguments[1] == "engine") {
    serve_engine();
    return 0;
  }
  torch::set_num_threads(2);
  torch::manual_seed(0);
  const torch::Device device = fs::device(system == "firesteel-xla" ? "xla" : arguments[2]);
  Workload work = make_workload(arguments[1]);
  work.model->to(device);
  work.inputs = work.inputs.to(device);
  work.targets = work.targets.to(device);
  if (system == "libtorch") {
    serve_plain_loop(work, device);
  } else {
    serve_trainer(work, device, options_of(system));
  }
}
