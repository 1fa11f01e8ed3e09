// Prints what the schedulers and the handlers with a formula do on a device, for the oracles.

#include <iostream>
#include <nlohmann/json.hpp>

#include "tests/handlers/schedule_catalog.h"

namespace {

using fs::testing::device;
using nlohmann::json;

json watch_scores(const std::vector<double>& scores) {
  const fs::Score score = [&](const fs::EngineBase& engine) {
    return scores[engine.state().iteration - 1];
  };
  json printed{{"scores", scores}};
  for (const bool flag : {false, true}) {
    fs::Engine<> stopped([] {});
    fs::EarlyStopping(stopped, score, {.patience = 4, .min_delta = 0.3, .cumulative_delta = flag})
        .attach(stopped, fs::events::iteration_completed);
    printed["stops"].push_back(stopped.run({.epoch_length = std::ssize(scores)}).iteration);

    fs::Engine<> lowered([] {});
    torch::optim::SGD optimizer({at::zeros({1}, device())}, 1.0);
    const fs::ReduceLROnPlateauScheduler plateau(
        lowered, optimizer, score,
        {flag ? fs::Goal::maximize : fs::Goal::minimize, 0.5, 1, 0.05, flag, 2, 0.02});
    printed["simulated"].push_back(plateau.simulate_values(scores));
    plateau.attach(lowered, fs::events::iteration_completed);
    json& rates = printed["rates"].emplace_back();
    lowered.on(fs::events::iteration_completed,
               [&] { rates.push_back(optimizer.param_groups()[0].options().get_lr()); });
    lowered.run({.epoch_length = std::ssize(scores)});
  }
  return printed;
}

// The weight and the running mean of an averaged batch norm, whose own are set to each value in
// turn.
json average_values(const std::vector<double>& values, fs::EMABuffers buffers) {
  torch::nn::BatchNorm1d model(1);
  model->to(device());
  const fs::EMAHandler ema(model, {0.1, 0.8, 5, buffers});
  for (const double value : values) {
    model->weight.detach().fill_(value);
    model->running_mean.fill_(-value);
    ema();
    fs::sync(device());
  }
  return {ema.ema_model()->weight.item<double>(), ema.ema_model()->running_mean.item<double>()};
}

}  // namespace

int main(int argc, char** argv) {
  fs::testing::set_device(fs::device(argc > 1 ? argv[1] : "cpu"));
  json printed;
  for (const auto& [name, make] : fs::testing::schedule_catalog()) {
    fs::testing::ScheduledRun run(make);
    run.run_to(fs::testing::kScheduleSteps);
    printed["schedules"][name] = run.rows;
  }
  for (int seed = 0; seed < 20; ++seed) {
    fs::Random random(seed);
    std::vector<double> walk{10};
    while (walk.size() < 40) walk.push_back(walk.back() + random.uniform(-0.3, 0.5));
    json& item = printed["walks"].emplace_back(watch_scores(walk));
    for (const auto buffers :
         {fs::EMABuffers::copy, fs::EMABuffers::update, fs::EMABuffers::ema_train}) {
      item["averages"].push_back(average_values({walk.begin(), walk.begin() + 8}, buffers));
    }
  }
  std::cout << printed << '\n';
}
