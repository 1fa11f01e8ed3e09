// stored_run NAME DEVICE FOLDER whole|stop|resume
// Trains one of the stored runs in FOLDER. `stop` breaks it off, and `resume` takes it up again. A
// run that ends writes its weights to result.safetensors, and its figures to result.json.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>

namespace fs = firesteel;
namespace nn = torch::nn;
namespace events = fs::events;
using torch::Tensor;

namespace {

struct Run {
  torch::Device device;
  std::filesystem::path folder;
  bool stops;
};

struct Result {
  fs::Dict weights;
  nlohmann::ordered_json figures;

  void add(const std::string& prefix, const nn::Sequential& model) {
    for (const auto& [name, value] : fs::state_dict(model)) weights[prefix + name] = value;
  }

  void add(const fs::EngineBase& engine, const fs::ResumeHandle& resume) {
    figures["resumed_from_iteration"] = resume.resumed_from_iteration();
    figures["iteration"] = engine.state().iteration;
    figures["epoch"] = engine.state().epoch;
    figures["optimizer_steps"] = engine.state().optimizer_steps;
    figures["skipped_steps"] = engine.state().skipped_steps;
  }
};

// From a formula, so that it depends on no seed.
fs::TensorLoader points(int64_t count, int64_t batch_size, bool shuffle) {
  const Tensor x = torch::arange(4 * count, torch::kDouble).square().sin().view({count, 4});
  return {x.to(torch::kFloat),
          x.slice(1, 0, 3).argmax(1),
          {.batch_size = batch_size, .shuffle = shuffle}};
}

// Draws on the CPU, so that every device gets the same numbers.
Tensor add_noise(const Tensor& x) { return x + (0.1 * torch::rand(x.sizes())).to(x.options()); }

nn::Sequential make_model(const Run& run) {
  nn::Sequential model(nn::Linear(4, 8), nn::Tanh(), nn::Linear(8, 3));
  model->to(run.device);
  return model;
}

void stop_at(fs::EngineBase& engine, const Run& run, int64_t iteration) {
  if (!run.stops) return;
  engine.on(events::iteration_completed.once(iteration), [&engine] { engine.terminate(); });
}

// It is killed two iterations after a checkpoint, so its logs are ahead of that. The checkpoint is
// inside an epoch, and inside an accumulation window.
Result window(const Run& run) {
  nn::Sequential model(nn::Linear(nn::LinearOptions(4, 8).bias(false)), nn::BatchNorm1d(8),
                       nn::Tanh(), nn::Functional(add_noise), nn::Linear(8, 3));
  model->to(run.device);
  fs::AdamW optimizer(model->parameters(), fs::AdamWOptions(0.05).weight_decay(0.1));
  const nn::CrossEntropyLoss loss_fn;
  auto trainer = fs::create_supervised_trainer(
      model, optimizer, loss_fn, {.gradient_accumulation_steps = 3, .clip_grad_norm = 0.5});
  fs::WarmupCosineScheduler(optimizer, {.total_steps = 12, .warmup_steps = 2}).attach(trainer);
  const fs::EMAHandler ema(model, {.momentum = 0.25});
  ema.attach(trainer);
  fs::Accuracy().attach(trainer, "accuracy");
  fs::Loss(loss_fn).attach(trainer, "mean_loss");
  fs::RunningAverage().attach(trainer, "running_loss");

  auto evaluator = fs::create_supervised_evaluator(
      model, {{"loss", fs::Loss(loss_fn)}, {"confusion", fs::ConfusionMatrix(3)}});
  const fs::EarlyStopping stopping(trainer, "loss", {.patience = 9, .goal = fs::Goal::minimize});
  stopping.attach(evaluator);
  auto data = points(60, 8, true);
  auto test_data = points(24, 12, false);
  trainer.on(events::epoch_completed, [&] { evaluator.run(test_data); });

  const auto resume = fs::save_and_resume(
      trainer, run.folder / "checkpoints",
      {.on = events::iteration_completed.every(13), .write = {.background = false}});
  fs::Logger logger(trainer, {.folder = run.folder, .class_names = {"first", "second", "third"}});
  logger.add(fs::JsonLinesLogger(run.folder / "metrics.jsonl"));
  logger.log_params({{"lr", 0.05}, {"model", "two layers"}});
  logger.attach(trainer,
                {.tag = "train", .every = 1, .also = {fs::OptimizerParamsHandler(optimizer)}});
  logger.attach(trainer, fs::WeightsHistHandler(model, {.whitelist = {"4.bias"}}),
                events::epoch_completed);
  logger.attach(evaluator, {.tag = "test"});
  if (run.stops) {
    trainer.on(events::iteration_started.once(16), [&] {
      logger.flush();
      std::raise(SIGKILL);
    });
  }
  trainer.run(data, {.max_epochs = 4});

  Result result;
  result.add("model.", model);
  result.add("ema.", ema.ema_model());
  result.add(trainer, resume);
  result.figures["best_score"] = stopping.best_score().value();
  return result;
}

// In fp16, with LibTorch's own optimizer. One batch overflows before the stop, and the scale grows
// on both sides of it.
Result scaler(const Run& run) {
  nn::Sequential model = make_model(run);
  torch::optim::SGD optimizer(model->parameters(), torch::optim::SGDOptions(0.2).momentum(0.8));
  const auto scale = std::make_shared<fs::GradScaler>(
      fs::GradScalerOptions{.init_scale = 64, .growth_interval = 3});
  double factor = 1;
  const auto loss_fn = [&](const Tensor& y_pred, const Tensor& y) {
    return factor * nn::functional::cross_entropy(y_pred, y);
  };
  auto trainer = fs::create_supervised_trainer(
      model, optimizer, loss_fn,
      {.amp_mode = fs::AmpMode::fp16, .scaler = scale, .gradient_accumulation_steps = 2});
  trainer.on(events::iteration_started, [&] { factor = trainer.state().iteration == 3 ? 1e9 : 1; });
  fs::StepScheduler(optimizer, {.step_size = 4, .gamma = 0.5}).attach(trainer);
  const auto resume = fs::save_and_resume(trainer, run.folder / "checkpoints", {.n_saved = 1});
  stop_at(trainer, run, 15);
  trainer.run(points(48, 8, true), {.max_epochs = 4});

  Result result;
  result.add("model.", model);
  result.add(trainer, resume);
  result.figures["scale"] = scale->get_scale();
  return result;
}

// A step of the user's own, which fills and samples a replay buffer that has wrapped around.
Result replay(const Run& run) {
  nn::Sequential model = make_model(run);
  fs::Adam optimizer(model->parameters(), 0.02);
  const auto buffer = std::make_shared<fs::ReplayBuffer>(20);
  const auto games = std::make_shared<int64_t>(0);
  const fs::AnyStateful counter{
      .state_dict = [games] { return fs::Dict{{"games", *games}}; },
      .load_state_dict = [games](const fs::Dict& state) { *games = state.get<int64_t>("games"); }};
  fs::Engine<> learner([&](fs::EngineBase& self) {
    const Tensor played = torch::rand({3, 4});
    buffer->add_batch({played, played.slice(1, 0, 3).square()});
    ++*games;
    const std::vector<Tensor> batch = buffer->sample(8);
    optimizer.zero_grad();
    torch::mse_loss(model->forward(batch[0].to(run.device)), batch[1].to(run.device)).backward();
    optimizer.step();
    self.fire(events::optimizer_stepped);
  });
  fs::ExponentialScheduler(optimizer, {.gamma = 0.95}).attach(learner);
  const auto resume = fs::save_and_resume(
      learner, run.folder / "checkpoints",
      {.n_saved = 1,
       .objects = {
           {"model", model}, {"optimizer", optimizer}, {"replay", buffer}, {"counter", counter}}});
  stop_at(learner, run, 9);
  learner.run({.max_epochs = 3, .epoch_length = 6});

  Result result;
  result.add("model.", model);
  result.add(learner, resume);
  result.figures["games"] = *games;
  result.figures["added"] = buffer->added();
  return result;
}

// For two ranks, each with its own noise, its own part of a window and its own part of a metric.
Result ranks(const Run& run) {
  nn::Sequential model = make_model(run);
  model->push_back(nn::Functional(add_noise));
  fs::AdamW optimizer(model->parameters(), 0.05);
  const nn::CrossEntropyLoss loss_fn;
  auto trainer =
      fs::create_supervised_trainer(model, optimizer, loss_fn, {.gradient_accumulation_steps = 2});
  fs::OneCycleScheduler(optimizer, {.total_steps = 9}).attach(trainer);
  fs::Loss(loss_fn).attach(trainer, "mean_loss");
  const auto resume = fs::save_and_resume(trainer, run.folder / "checkpoints", {.n_saved = 1});
  fs::Logger logger(trainer);
  logger.add(fs::CsvLogger(run.folder / "metrics.csv"));
  logger.attach(trainer, {.tag = "train", .every = 1});
  stop_at(trainer, run, 9);
  trainer.run(points(41, 7, true), {.max_epochs = 3});

  Result result;
  result.add("model.", model);
  result.add(trainer, resume);
  return result;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  TORCH_CHECK(arguments.size() == 4, "usage: stored_run NAME DEVICE FOLDER whole|stop|resume");
  const std::map<std::string, Result (*)(const Run&)> runs{
      {"window", window}, {"scaler", scaler}, {"replay", replay}, {"ranks", ranks}};
  const Run run{fs::device(arguments[1]), arguments[2], arguments[3] == "stop"};
  // With another seed, whatever the checkpoint fails to bring back changes the result.
  torch::manual_seed(arguments[3] == "resume" ? 2 : 1);
  const Result result = runs.at(arguments[0])(run);
  if (run.stops || !fs::distributed::is_main_process()) return 0;
  fs::save_safetensors(run.folder / "result.safetensors", result.weights);
  std::ofstream(run.folder / "result.json") << result.figures.dump(2) << '\n';
}
