// A real sweep: `report_sweep FOLDER RATES WIDTHS SEEDS` trains a small classifier for each
// learning rate, width and seed, in FOLDER/lr=RATE/width=WIDTH/seedN. RATES and WIDTHS have commas.

#include <torch/torch.h>

#include <iostream>
#include <sstream>

#include "firesteel/firesteel.h"

namespace {

namespace fs = firesteel;
namespace nn = torch::nn;

std::vector<std::string> items_of(const std::string& list) {
  std::vector<std::string> items;
  std::istringstream text(list);
  for (std::string item; std::getline(text, item, ',');) items.push_back(item);
  return items;
}

fs::TensorLoader signs(int64_t count) {
  const torch::Tensor x = torch::randn({count, 2});
  return {x, x.prod(1).gt(0).to(torch::kLong), {.batch_size = 64}};
}

void train(const std::filesystem::path& folder, double rate, int64_t width, int64_t seed) {
  torch::manual_seed(0);
  fs::TensorLoader data = signs(512);
  fs::TensorLoader held_out = signs(256);
  torch::manual_seed(seed);
  nn::Sequential model(nn::Linear(2, width), nn::ReLU(), nn::Linear(width, 2));
  torch::optim::SGD optimizer(model->parameters(), rate);

  auto trainer = fs::create_supervised_trainer(model, optimizer, nn::CrossEntropyLoss());
  auto evaluator = fs::create_supervised_evaluator(model);
  fs::Accuracy().attach(evaluator, "accuracy");
  fs::Loss(nn::CrossEntropyLoss()).attach(evaluator, "nll");
  fs::Recall().attach(evaluator, "recall");

  fs::Logger logger(trainer, {.folder = folder});
  logger.log_params({{"lr", rate}, {"width", width}, {"seed", seed}, {"optimizer", "SGD"}});
  logger.attach(trainer, {.tag = "train", .every = 2});
  logger.attach(evaluator, {.tag = "val"});
  trainer.on(fs::events::epoch_completed, [&] {
    evaluator.run(held_out);
    logger.log("largest_weight", model->parameters()[0].detach().abs().max());
  });
  const auto log_by_hand = [](const auto& engine, fs::Logger& log) {
    log.log("missed/nll", -engine.state().metrics.template get<double>("nll"));
  };
  logger.attach(evaluator, log_by_hand, fs::events::epoch_completed);
  try {
    trainer.run(data, {.max_epochs = 8});
  } catch (const fs::EngineError& error) {
    std::cerr << folder << " diverged: " << error.what() << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  for (const std::string& rate : items_of(argv[2])) {
    for (const std::string& width : items_of(argv[3])) {
      for (int64_t seed = 1; seed <= std::stoll(argv[4]); ++seed) {
        train(std::filesystem::path(argv[1]) / ("lr=" + rate) / ("width=" + width) /
                  ("seed" + std::to_string(seed)),
              std::stod(rate), std::stoll(width), seed);
      }
    }
  }
}
