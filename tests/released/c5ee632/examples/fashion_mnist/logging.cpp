#include "examples/fashion_mnist/logging.h"

namespace fs = firesteel;

fs::Logger attach_logging(fs::SupervisedEngine& trainer, fs::SupervisedEngine& evaluator,
                          const torch::nn::Sequential& model, torch::optim::Optimizer& optimizer,
                          const Flags& flags, const std::filesystem::path& out) {
  fs::ProgressBar({.description = "train"}).attach(trainer);
  fs::ProgressBar({.description = "test"}).attach(evaluator);

  fs::Logger logger(trainer, {.folder = out,
                              .class_names = {"T-shirt", "Trouser", "Pullover", "Dress", "Coat",
                                              "Sandal", "Shirt", "Sneaker", "Bag", "Boot"}});
  if (!flags.mlflow.empty()) {
    logger.add(fs::MLflowLogger({.tracking_uri = flags.mlflow, .experiment = "fashion_mnist"}));
  }
  const torch::Device device = model->parameters().front().device();
  logger.log_params({{"device", device.str()},
                     {"epochs", flags.epochs},
                     {"batch_size", flags.batch_size},
                     {"seed", flags.seed},
                     {"amp", flags.amp},
                     {"accumulate", flags.accumulate}});
  logger.attach(trainer,
                {.tag = "train",
                 .also = {fs::OptimizerParamsHandler(optimizer), fs::DeviceMemoryHandler(device)}});
  logger.attach(trainer, fs::WeightsHistHandler(model), fs::events::epoch_completed);
  logger.attach(evaluator, {.tag = "test"});

  if (flags.timeline) {
    const fs::Timeline timeline(out / "timeline.json");
    timeline.attach(trainer);
    timeline.attach(evaluator, "evaluator");
  }
  return logger;
}
