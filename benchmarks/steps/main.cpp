// bench_steps SYSTEM WORKLOAD DEVICE [FILE]: for each count on stdin, takes that many training
// steps and prints the seconds that they took and the last loss. FILE is an exported model to train
// in place of the workload's.
// bench_steps peak: the same, where a step is a billion operations on each thread.
// bench_steps flops WORKLOAD: prints the operations of a step.
// compare.py drives them.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <chrono>
#include <iostream>

#include "benchmarks/steps/flops.h"
#include "benchmarks/steps/peak.h"
#include "benchmarks/steps/workloads.h"

namespace fs = firesteel;

namespace {

constexpr double kRate = 1e-3;
constexpr int kThreads = 2;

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

torch::Tensor loss_of(Workload& work) {
  if (work.objective == Objective::own) return work.model->forward(work.inputs, work.targets);
  const torch::Tensor outputs = work.model->forward(work.inputs);
  return work.objective == Objective::squared_error
             ? torch::mse_loss(outputs, work.targets)
             : torch::nn::functional::cross_entropy(outputs, work.targets);
}

void serve_plain_loop(Workload work, torch::Device device) {
  torch::optim::AdamW optimizer(work.model->parameters(), kRate);
  serve([&](int64_t steps) {
    torch::Tensor loss;
    for (int64_t i = 0; i < steps; ++i) {
      optimizer.zero_grad();
      loss = loss_of(work);
      loss.backward();
      optimizer.step();
    }
    fs::wait(device);
    return loss.item<double>();
  });
}

// Shows the trainer that the model takes the targets too, which a `Sequential` does not.
struct TakesTargets : torch::nn::Module {
  explicit TakesTargets(const torch::nn::Sequential& model)
      : inner(register_module("inner", model)) {}

  torch::Tensor forward(const torch::Tensor& x, const torch::Tensor& y) {
    return inner->forward(x, y);
  }

  torch::nn::Sequential inner;
};

template <class Model, class OwnModel>
fs::SupervisedEngine trainer_of(const Model& model, const OwnModel& with_targets,
                                Objective objective, const fs::TrainerOptions<>& options) {
  const auto train = [&](const auto& trained, auto loss) {
    return fs::create_supervised_trainer(trained, fs::AdamW(model->parameters(), kRate),
                                         std::move(loss), options);
  };
  if (objective == Objective::own) return train(with_targets, fs::ModelLoss());
  if (objective == Objective::squared_error) return train(model, torch::nn::MSELoss());
  return train(model, torch::nn::CrossEntropyLoss());
}

// With a file, its exported model takes the place of the workload's.
void serve_trainer(const Workload& work, const std::string& file, torch::Device device,
                   const fs::TrainerOptions<>& options) {
  fs::SupervisedEngine trainer = [&] {
    if (file.empty()) {
      return trainer_of(work.model, std::make_shared<TakesTargets>(work.model), work.objective,
                        options);
    }
    fs::ExportedModule exported = fs::load_exported(file);
    exported->to(device);
    return trainer_of(exported, exported, work.objective, options);
  }();
  serve([&](int64_t steps) {
    const std::vector<torch::data::Example<>> data(steps, {work.inputs, work.targets});
    trainer.run(data, {.max_epochs = 1, .epoch_length = steps, .restart = true});
    fs::wait(device);
    return trainer.state().output.loss.item<double>();
  });
}

fs::TrainerOptions<> options_of(const std::string& system) {
  if (system == "firesteel-tuned" || system == "firesteel-xla" || system == "firesteel-exported") {
    return {.capture = true, .channels_last = true, .keep_gradients = false, .keep_y_pred = false};
  }
  TORCH_CHECK(system == "firesteel", "unknown system '", system, "'");
  return {};
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() == 1 && arguments[0] == "peak") {
    serve([](int64_t steps) { return multiply_and_add(steps, kThreads); });
    return 0;
  }
  if (arguments.size() == 2 && arguments[0] == "flops") {
    Workload work = make_workload(arguments[1]);
    std::cout << count_flops([&] { loss_of(work).backward(); }) << '\n';
    return 0;
  }
  const bool is_exported = !arguments.empty() && arguments[0] == "firesteel-exported";
  TORCH_CHECK(arguments.size() == (is_exported ? 4 : 3),
              "usage: bench_steps SYSTEM WORKLOAD DEVICE [FILE] | peak | flops WORKLOAD");
  const std::string& system = arguments[0];
  if (arguments[1] == "engine") {
    serve_engine();
    return 0;
  }
  torch::set_num_threads(kThreads);
  torch::manual_seed(0);
  const torch::Device device = fs::device(system == "firesteel-xla" ? "xla" : arguments[2]);
  // As the tuned peers do.
  at::globalContext().setBenchmarkCuDNN(system == "firesteel-tuned" || is_exported);
  Workload work = make_workload(arguments[1]);
  work.model->to(device);
  work.inputs = work.inputs.to(device);
  work.targets = work.targets.to(device);
  if (system == "libtorch") {
    serve_plain_loop(work, device);
  } else {
    serve_trainer(work, is_exported ? arguments[3] : "", device, options_of(system));
  }
}
