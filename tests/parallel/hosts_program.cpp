// A user's training program, for test_hosts.py: hosts_program [NAME=VALUE]... The words turn on
// what a test is about, and may differ between the hosts. It prints what it has come to as JSON.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <csignal>
#include <iostream>
#include <nlohmann/json.hpp>
#include <thread>

namespace fs = firesteel;
namespace nn = torch::nn;
namespace events = fs::events;
using namespace std::chrono_literals;

namespace {

class Words {
 public:
  explicit Words(std::span<char*> words) {
    for (const std::string word : words)
      values_[word.substr(0, word.find('='))] = word.substr(word.find('=') + 1);
  }
  bool has(const std::string& name) const { return values_.contains(name); }
  const std::string& text(const std::string& name) const { return values_.at(name); }
  int64_t number(const std::string& name, int64_t otherwise) const {
    return has(name) ? std::stol(text(name)) : otherwise;
  }

 private:
  std::map<std::string, std::string> values_;
};

// All of this computes on the device, and on the first host alone.
void attach_logging(fs::SupervisedEngine& trainer, fs::Logger& logger,
                    const nn::Sequential& model) {
  logger.attach(
      trainer,
      {.every = 3, .also = {fs::WeightsScalarHandler(model), fs::WeightsHistHandler(model)}});
  logger.attach(trainer, fs::GradNormHandler(model), events::gradients_ready.every(5));
  const auto log_noisy_labels = [](const fs::SupervisedEngine& engine, fs::Logger& log) {
    log.log("labels", engine.state().output.y.sum() + torch::rand({}).item<float>());
  };
  logger.attach(trainer, log_noisy_labels, events::iteration_completed.every(2));
  trainer.on(events::optimizer_stepped,
             [=]() mutable { logger.log("bias", model->parameters().back().sum()); });
  trainer.on(events::iteration_started, [model, unread = torch::Tensor()]() mutable {
    if (fs::distributed::is_main_process()) unread = model->parameters()[0].detach().sum();
  });
  trainer.on(events::iteration_completed, [&trainer] {
    if (fs::distributed::is_main_process()) (trainer.state().output.y * 2).sum().item<int64_t>();
  });
}

void attach_mishaps(fs::SupervisedEngine& trainer, const Words& words) {
  const auto at = [&](const char* name, auto action) {
    if (words.has(name))
      trainer.on(events::iteration_completed.once(words.number(name, 0)), action);
  };
  at("signal", [] { std::raise(SIGTERM); });
  at("terminate", [&trainer] { trainer.terminate(); });
  at("terminate_epoch", [&trainer] { trainer.terminate_epoch(); });
  at("interrupt", [&trainer] { trainer.interrupt(); });
  at("sleep", [] { std::this_thread::sleep_for(150ms); });
  at("draw", [] { torch::rand({1}); });
  at("time_limit", fs::TimeLimit(1ns));
  if (!words.has("read_in_step")) return;
  trainer.on(events::gradients_ready, [](const fs::EngineBase& engine) {
    engine.event_optimizer()->param_groups()[0].params()[0].grad().sum().item<float>();
  });
}

std::vector<double> numbers_of(const fs::ModuleRef& model) {
  std::vector<double> all;
  for (const auto& [name, value] : fs::state_dict(model)) {
    const torch::Tensor numbers = value.as<torch::Tensor>().cpu().to(torch::kDouble).contiguous();
    std::copy_n(numbers.const_data_ptr<double>(), numbers.numel(), std::back_inserter(all));
  }
  return all;
}

nlohmann::json train(const Words& words) {
  if (words.has("seed")) torch::manual_seed(words.number("seed", 0));
  if (!words.has("late_device")) fs::device("tpu");
  const int64_t samples = words.number("samples", 96);
  const torch::Tensor x = words.has("fixed_data")
                              ? torch::arange(samples * 6.0).sin().view({samples, 6})
                              : torch::randn({samples, 6});
  const torch::Tensor y = x.slice(1, 0, 3).argmax(1);
  fs::TensorLoader batches(x, y, {.batch_size = 16, .shuffle = true});
  fs::TensorLoader validation(x.slice(0, 0, 32), y.slice(0, 0, 32), {.batch_size = 16});
  nn::Sequential model(nn::Linear(nn::LinearOptions(6, 8).bias(false)), nn::BatchNorm1d(8),
                       nn::Dropout(0.25), nn::Linear(8, 3));
  if (words.has("teacher")) {
    const torch::Tensor drawn = torch::randn({3, 3});
    model->push_back(
        nn::Functional([weight = drawn.to(fs::device("tpu"))](const torch::Tensor& scores) {
          return scores.mm(weight);
        }));
  }
  model->to(fs::device("tpu"));

  torch::optim::SGD optimizer(model->parameters(), torch::optim::SGDOptions(0.1).momentum(0.5));
  auto trainer =
      fs::create_supervised_trainer(model, optimizer, nn::CrossEntropyLoss(),
                                    {.gradient_accumulation_steps = words.number("accumulate", 1),
                                     .capture = words.has("capture")});
  auto evaluator =
      fs::create_supervised_evaluator(model, {{"loss", fs::Loss(nn::CrossEntropyLoss())}});
  std::optional<fs::Logger> logger;
  if (words.has("logs"))
    attach_logging(trainer,
                   logger.emplace(trainer, fs::LoggerOptions{.folder = words.text("logs")}), model);
  fs::RunningAverage().attach(trainer, "loss");
  attach_mishaps(trainer, words);

  nlohmann::json result{{"timed", nlohmann::json::array()}};
  if (words.has("timed")) {
    trainer.on(events::iteration_completed.every(100ms), [&] {
      evaluator.run(validation);
      result["timed"].push_back(trainer.state().iteration);
    });
  }
  if (words.has("first_evaluates"))
    trainer.on(events::iteration_completed.every(4),
               fs::distributed::one_rank_only([&] { evaluator.run(validation); }));
  if (words.has("score_falls")) {
    const auto score = [&](const fs::EngineBase& /*engine*/) {
      return words.number("score_falls", 0) != 0 ? -1.0 * trainer.state().epoch
                                                 : 1.0 * trainer.state().epoch;
    };
    fs::EarlyStopping(trainer, score, {.patience = 1}).attach(trainer, events::epoch_completed);
  }
  std::optional<fs::ResumeHandle> resume;
  if (words.has("checkpoints")) resume = fs::save_and_resume(trainer, words.text("checkpoints"));
  const fs::SignalHandle stop = fs::stop_on_signal(trainer);

  trainer.run(batches, {.max_epochs = words.number("epochs", 2)});
  result["first_stop"] = trainer.state().iteration;
  if (words.has("goes_on")) trainer.run(batches);
  result["iteration"] = trainer.state().iteration;
  result["signal"] = stop.signal();
  result["resumed_from"] = resume ? resume->resumed_from_iteration() : 0;
  result["loss"] = evaluator.run(validation).metrics.get<double>("loss");
  result["weights"] = numbers_of(model);
  return result;
}

// A lambda with tied weights and a scaler, whose step meets its engine only in the run. The best of
// its averages is saved, and loaded again.
nlohmann::json train_by_hand(const Words& words) {
  if (words.has("seed")) torch::manual_seed(words.number("seed", 0));
  nn::Linear layer(4, 4);
  layer->to(fs::device("tpu"));
  const torch::Tensor x = torch::randn({48, 4});
  const auto twice = [&](const torch::Tensor& input) { return layer(layer(input).tanh()); };
  auto trainer = fs::make_engine<torch::data::Example<>>(
      [step = fs::supervised_training_step(
           twice, torch::optim::SGD(layer->parameters(), 0.1), nn::MSELoss(),
           {.amp_mode = fs::parse_amp_mode(words.text("by_hand"))})](
          fs::EngineBase& engine, const torch::data::Example<>& batch) mutable {
        return step(engine, batch);
      });
  const fs::EMAHandler average(layer, {.momentum = 0.5});
  average.attach(trainer);
  const auto score = [](const fs::EngineBase& engine) {
    return engine.state().epoch == 2 ? 1.0 : 0.0;
  };
  const fs::ModelCheckpoint best({{"model", average.ema_model()}}, words.text("checkpoints"),
                                 {.score_function = score});
  trainer.on(events::epoch_completed, best);
  trainer.run(fs::TensorLoader(x, x.sin(), {.batch_size = 16, .shuffle = true}), {.max_epochs = 3});
  best.reload_objects();
  return {{"iteration", trainer.state().iteration},
          {"loss", trainer.state().output.loss.item<double>()},
          {"weights", numbers_of(average.ema_model())}};
}

// Overwrites one tensor after each upload of it, and gives the first numbers that the device got.
nlohmann::json upload(const Words& words) {
  const torch::Tensor host = torch::empty({words.number("upload", 0) << 18});
  nlohmann::json result;
  for (int64_t i = 0; i < words.number("times", 1); ++i) {
    const torch::Tensor sent = host.fill_(i).to(fs::device("tpu"));
    host.fill_(-1);
    result.push_back(sent[0].item<float>());
  }
  return result;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const Words words({argv + 1, argv + argc});
    std::cout << (words.has("upload")    ? upload
                  : words.has("by_hand") ? train_by_hand
                                         : train)(words)
              << '\n';
  } catch (const std::exception& error) {
    std::cerr << fs::detail::message_of(error) << '\n';
    return 1;
  }
}
