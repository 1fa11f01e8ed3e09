// A small DCGAN that draws Fashion-MNIST's clothes. One engine runs two training steps, each with
// its own model and optimizer.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include "examples/fashion_mnist/data.h"
#include "examples/gan/models.h"
#include "examples/support/program.h"

namespace fs = firesteel;
namespace nn = torch::nn;
using torch::Tensor;
using Batch = torch::data::Example<>;

namespace {

struct Flags {
  std::string data = "/usr/share/datasets/fashion-mnist";
  int64_t limit = 60000;
  int64_t epochs = 3;
  std::string amp = "off";
};

fs::Dict train_gan(const Flags& flags, const Setup& setup) {
  const fs::AmpMode amp = fs::parse_amp_mode(flags.amp);
  const auto loader = [&](const char* name, const fs::TensorLoaderOptions& options) {
    const Split split = read_split(flags.data, name, flags.limit);
    return fs::TensorLoader(2 * unit_range(split.images) - 1, split.labels, options);
  };
  fs::TensorLoader batches =
      loader("train", {.batch_size = 64, .shuffle = true, .drop_last = true});
  fs::TensorLoader test_batches = loader("t10k", {.batch_size = 250});
  nn::Sequential generator = make_generator();
  nn::Sequential discriminator = make_discriminator();
  generator->to(setup.device);
  discriminator->to(setup.device);

  const auto step_for = [&](const nn::Sequential& model, const auto& loss_fn) {
    fs::Adam optimizer(model->parameters(), fs::AdamOptions(1e-3).betas({0.5, 0.999}));
    return fs::supervised_training_step(model, std::move(optimizer), loss_fn, {.amp_mode = amp});
  };
  const auto learn_to_judge = step_for(discriminator, nn::BCEWithLogitsLoss());
  const auto learn_to_fool = step_for(generator, [&](const Tensor& fake, const Tensor& wanted) {
    return torch::binary_cross_entropy_with_logits(discriminator->forward(fake), wanted);
  });
  const auto noise = [&](int64_t count) { return torch::randn({count, kNoise}, setup.device); };

  auto trainer = fs::make_engine<Batch>([&](fs::EngineBase& engine, const Batch& batch) {
    const Tensor real = batch.data.to(setup.device);
    const Tensor yes = torch::ones({real.size(0), 1}, setup.device);
    const auto made = learn_to_fool(engine, Batch(noise(real.size(0)), yes));
    const auto judged =
        learn_to_judge(engine, Batch(torch::cat({real, made.y_pred}), torch::cat({yes, 1 - yes})));
    return fs::Dict{{"generator", made.loss}, {"discriminator", judged.loss}};
  });
  learn_to_fool.attach(trainer);  // So that a resumed run finds both models and optimizers.
  learn_to_judge.attach(trainer);

  // The Fréchet distance between 7 x 7 thumbnails of drawn and of unseen real images.
  const auto thumbnails = [](const Tensor& images) {
    return torch::avg_pool2d(images, 4).flatten(1);
  };
  const auto pair_with_noise = [&](const Batch& batch, torch::Device device,
                                   bool /*non_blocking*/) {
    return Batch(noise(batch.data.size(0)), batch.data.to(device));
  };
  auto evaluator = fs::create_supervised_evaluator(generator, {{"distance", fs::FID(thumbnails)}},
                                                   {.prepare_batch = pair_with_noise});
  const auto distance = [&] { return evaluator.run(test_batches).metrics.get<double>("distance"); };
  const double untrained = distance();

  fs::Logger logger(trainer, {.folder = setup.out});
  logger.attach(trainer, {.tag = "loss"});
  trainer.on(fs::events::epoch_completed, [&] {
    logger.log("distance", distance());
    logger.log_image("samples", (evaluator.state().output.y_pred.slice(0, 0, 64) + 1) / 2);
  });
  fs::ProgressBar().attach(trainer);
  fs::save_and_resume(trainer, setup.out / "checkpoints");

  trainer.run(batches, {.max_epochs = flags.epochs});
  fs::save_safetensors(setup.out / "model.safetensors", fs::state_dict(generator));
  return {{"untrained_distance", untrained}, {"distance", distance()}};
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  const Program program{
      .name = "gan",
      .description = "Trains a GAN to draw Fashion-MNIST's clothes. Started again, it resumes.",
      .example = "--device xla --epochs 10",
      .flags = {{"--data", &flags.data, "The folder with Fashion-MNIST", "FIRESTEEL_DATA"},
                {"--limit", &flags.limit, "Use the first N images of each split"},
                {"--epochs", &flags.epochs, "Passes over the images"},
                {"--amp", &flags.amp, "Mixed precision: off, bf16 or fp16"}}};
  return run_program(program, argc, argv,
                     [&](const Setup& setup) { return train_gan(flags, setup); });
}
