// Trains a small CNN on Fashion-MNIST. The code is the same for every device, and for
// any number of processes or replicas.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <fstream>
#include <iostream>
#include <nlohmann/json.hpp>

#include "examples/fashion_mnist/data.h"
#include "examples/fashion_mnist/flags.h"
#include "examples/fashion_mnist/logging.h"
#include "examples/fashion_mnist/model.h"

namespace fs = firesteel;
namespace nn = torch::nn;

namespace {

void write_result(const std::filesystem::path& path, const nlohmann::ordered_json& result) {
  if (!(std::ofstream(path) << result.dump(2) << '\n' << std::flush)) {
    throw std::runtime_error("cannot write " + path.string());
  }
  std::cout << result.dump(2) << '\n';
}

// Returns the exit status.
int train(const Flags& flags) {
  const torch::Device device = fs::device(flags.device);
  const Split training = read_split(flags.data, "train", flags.limit);
  const Split test = read_split(flags.data, "t10k", flags.limit);
  const auto out = flags.out.value_or(
      "runs/" + (flags.device == "auto" ? c10::DeviceTypeName(device.type(), true) : flags.device));
  std::filesystem::create_directories(out);

  torch::manual_seed(flags.seed);
  nn::Sequential model = make_model();
  model->to(device);
  fs::AdamW optimizer(model->parameters(), fs::AdamWOptions(4e-3));
  fs::TensorLoader batches(training.images, training.labels,
                           {.batch_size = flags.batch_size, .shuffle = true});
  fs::TensorLoader test_batches(test.images, test.labels, {.batch_size = flags.batch_size});

  const fs::AmpMode amp_mode = fs::parse_amp_mode(flags.amp);
  const nn::CrossEntropyLoss loss_fn;
  auto trainer = fs::create_supervised_trainer(
      model, optimizer, loss_fn,
      {.amp_mode = amp_mode, .gradient_accumulation_steps = flags.accumulate});
  auto evaluator = fs::create_supervised_evaluator(model,
                                                   {{"accuracy", fs::Accuracy()},
                                                    {"loss", fs::Loss(loss_fn)},
                                                    {"confusion_matrix", fs::ConfusionMatrix(10)}},
                                                   {.amp_mode = amp_mode});

  const int64_t steps =
      fs::count_optimizer_steps({.max_epochs = flags.epochs,
                                 .epoch_length = batches.size(),
                                 .gradient_accumulation_steps = flags.accumulate});
  fs::WarmupCosineScheduler(optimizer, {.total_steps = steps, .warmup_steps = steps / 20})
      .attach(trainer);
  fs::RunningAverage().attach(trainer, "loss");
  fs::TerminateOnNan().attach(trainer);
  const auto resume =
      fs::save_and_resume(trainer, out / "checkpoints",
                          {.on = fs::events::iteration_completed.every(flags.checkpoint_every) |
                                 fs::events::epoch_completed});
  const auto stop = fs::stop_on_signal(trainer);

  trainer.on(fs::events::epoch_completed, [&] { evaluator.run(test_batches); });
  fs::Logger logger = attach_logging(trainer, evaluator, model, optimizer, flags, out);

  const auto& state = trainer.run(batches, {.max_epochs = flags.epochs});
  if (stop.signal() != 0) {
    if (fs::distributed::is_main_process()) {
      std::cerr << "fashion_mnist: stopped after iteration " << state.iteration
                << "; the same command goes on from there\n";
    }
    return 128 + stop.signal();
  }
  // If an earlier process finished the run, this one has not evaluated yet.
  if (evaluator.state().iteration == 0) evaluator.run(test_batches);
  if (!fs::distributed::is_main_process()) return 0;

  fs::save_safetensors(out / "model.safetensors", fs::state_dict(model));
  model->to(torch::kCPU);  // So that XLA need not compile for each size that the export tries.
  fs::export_model(out / "model.onnx", model, {torch::zeros({2, 1, 28, 28})},
                   {.input_names = {"images"}, .output_names = {"logits"}});
  const fs::Dict& metrics = evaluator.state().metrics;
  const auto evaluated = metrics.get<torch::Tensor>("confusion_matrix").sum().item<int64_t>();
  write_result(out / "result.json", {{"device", device.str()},
                                     {"accuracy", metrics.get<double>("accuracy")},
                                     {"loss", metrics.get<double>("loss")},
                                     {"iterations", state.iteration},
                                     {"optimizer_steps", state.optimizer_steps},
                                     {"evaluated_samples", evaluated},
                                     {"resumed_from_iteration", resume.resumed_from_iteration()}});
  logger.log_artifact(out / "result.json");
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const auto flags = parse_flags(argc, argv);
    if (const int* const status = std::get_if<int>(&flags)) return *status;
    return train(std::get<Flags>(flags));
  } catch (const c10::Error& error) {
    std::cerr << "fashion_mnist: " << error.what_without_backtrace() << '\n';
  } catch (const std::exception& error) {
    std::cerr << "fashion_mnist: " << error.what() << '\n';
  }
  return 1;
}
