// bench_lora MODEL.pt2 BATCHES [uncaptured]: for each count on stdin, takes that many training
// steps and prints the seconds that they took and the last loss. compare.py drives it.

#include <firesteel/firesteel.h>

#include <chrono>
#include <iostream>

namespace fs = firesteel;

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  TORCH_CHECK(arguments.size() >= 2, "usage: bench_lora MODEL.pt2 BATCHES [uncaptured]");
  const fs::ExportedModule model = fs::load_exported(arguments[0]);
  std::vector<fs::Dict> batches;
  for (const auto& [name, value] : fs::load_weights(arguments[1])) {
    const torch::Tensor ids = value.as<torch::Tensor>();
    batches.push_back(
        {{"input_ids", ids}, {"attention_mask", ids.ge(0).to(torch::kLong)}, {"labels", ids}});
  }
  fs::TrainerOptions<> options;
  if (arguments.size() > 2) options.capture = false;
  auto trainer = fs::create_supervised_trainer<fs::Dict>(
      model, fs::AdamW(model->parameters(), 1e-4), fs::ModelLoss(), options);

  // One long epoch, as in fine-tuning, whose data waits for the next count.
  size_t taken = 0;
  int64_t steps_left = 0;
  std::chrono::steady_clock::time_point start;
  trainer.run([&]() -> std::optional<fs::Dict> {
    if (steps_left == 0) {
      if (taken > 0) {
        const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
        std::cout << time.count() << ' ' << trainer.state().output.loss.item<double>() << '\n'
                  << std::flush;
      }
      if (!(std::cin >> steps_left)) return std::nullopt;
      start = std::chrono::steady_clock::now();
    }
    --steps_left;
    return batches[taken++ % batches.size()];
  });
}
