// What test_jobs.py launches:
//   distributed_worker hello [wait]     each rank prints its place, and then waits for a signal
//   distributed_worker parallel N       the same, on processes that the program starts itself
//   distributed_worker train FOLDER [FAULT RANK ITERATION]
// A fault strikes in the first attempt only.

#include <firesteel/firesteel.h>
#include <torch/torch.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

namespace fs = firesteel;
namespace dist = fs::distributed;
namespace nn = torch::nn;

namespace {

void print(const std::string& line) { std::cout << line + '\n' << std::flush; }

void hello() {
  const int sum = dist::all_reduce(dist::get_rank());
  print(c10::str("rank ", dist::get_rank(), " of ", dist::get_world_size(), " local ",
                 dist::get_local_rank(), " node ", dist::get_node_rank(), " sum ", sum));
}

void strike(const std::string& fault, fs::EngineBase& trainer) {
  if (fault == "kill") std::raise(SIGKILL);
  if (fault == "signal") std::raise(SIGTERM);
  if (fault == "freeze") std::raise(SIGSTOP);
  while (fault == "hang") pause();
  if (fault == "throw") throw std::runtime_error("a bug");
  if (fault == "exit") std::exit(0);
  if (fault == "barrier") dist::barrier();
  if (fault == "terminate") trainer.terminate();
}

void train(const std::vector<std::string>& arguments) {
  const std::filesystem::path folder = arguments.at(1);
  torch::manual_seed(0);
  const torch::Tensor x = torch::randn({50, 4});
  nn::Sequential model(nn::Linear(4, 8), nn::Tanh(), nn::Linear(8, 4));
  fs::AdamW optimizer(model->parameters(), 0.01);
  auto trainer = fs::create_supervised_trainer(model, optimizer, nn::MSELoss(),
                                               {.gradient_accumulation_steps = 2});
  fs::MeanAbsoluteError().attach(trainer, "error");
  fs::RunningAverage().attach(trainer, "loss");
  fs::stop_on_signal(trainer);
  const auto resume = fs::save_and_resume(
      trainer, folder,
      {.on = fs::events::iteration_completed.every(5), .write = {.background = false}});

  fs::Logger(trainer, {.folder = folder}).attach(trainer);

  const char* restarts = std::getenv("TORCHELASTIC_RESTART_COUNT");
  if (arguments.size() > 2 && std::stoi(arguments.at(3)) == dist::get_rank() &&
      (restarts == nullptr || std::stoi(restarts) == 0)) {
    const auto when = fs::events::iteration_completed.once(std::stoi(arguments.at(4)));
    if (arguments[2] == "checkpoint") {
      trainer.on(when, fs::ModelCheckpoint({{"trainer", trainer}}, folder / "alone"));
    }
    trainer.on(when, [&] { strike(arguments[2], trainer); });
  }
  const auto& state = trainer.run(fs::TensorLoader(x, x.sin(), {.batch_size = 7, .shuffle = true}),
                                  {.max_epochs = 2});
  dist::one_rank_only([&] {
    fs::save_safetensors(folder / "model.safetensors", fs::state_dict(model));
    print(c10::str(resume.resumed_from_iteration(), ' ', state.iteration, ' ',
                   state.metrics.get<double>("error")));
  })();
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  try {
    if (arguments.at(0) == "train") {
      train(arguments);
    } else if (arguments[0] == "parallel") {
      dist::Parallel({.nproc_per_node = std::stoi(arguments.at(1))}).run([](int) { hello(); });
      print("done");
    } else {
      hello();
      if (arguments.size() > 1) pause();
    }
  } catch (const std::exception& error) {
    std::cerr << std::string(error.what()) + '\n';
    return 1;
  }
}
