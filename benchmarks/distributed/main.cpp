// bench_distributed SYSTEM WORKLOAD, under a launcher: for each count on rank 0's stdin, all ranks
// take that many steps, and rank 0 prints the seconds and the last loss. compare.py drives it.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <chrono>
#include <iostream>

#include "benchmarks/steps/workloads.h"

namespace fs = firesteel;
namespace dist = fs::distributed;

namespace {

torch::Tensor own_share(const torch::Tensor& whole) {
  return whole.chunk(dist::get_world_size())[dist::get_rank()];
}

// 0 at the end of the input.
int64_t next_count() {
  int64_t steps = 0;
  if (dist::is_main_process()) std::cin >> steps;
  return dist::all_reduce(steps);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  TORCH_CHECK(arguments.size() == 2, "usage: bench_distributed SYSTEM WORKLOAD");
  const bool tuned = arguments[0] == "firesteel-tuned";
  torch::manual_seed(0);
  const Workload work = make_workload(arguments[1]);
  const std::vector<torch::data::Example<>> data{{own_share(work.inputs), own_share(work.targets)}};
  auto trainer = fs::create_supervised_trainer(
      work.model, fs::AdamW(work.model->parameters(), 1e-3), torch::nn::CrossEntropyLoss(),
      {.capture = tuned, .channels_last = tuned});

  // One run for all turns, since its start broadcasts the weights, as DDP's constructor does.
  trainer.start(data, {.max_epochs = 1, .epoch_length = std::numeric_limits<int32_t>::max()});
  while (const int64_t steps = next_count()) {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < steps; ++i) trainer.step();
    const auto loss = trainer.state().output.loss.item<double>();
    const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
    if (dist::is_main_process()) std::cout << taken.count() << ' ' << loss << '\n' << std::flush;
  }
}
