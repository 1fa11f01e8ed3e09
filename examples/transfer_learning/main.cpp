// Teaches an ImageNet ResNet-18 new classes from few images. Only its last stage and a new head
// learn. A moving average of the weights is what gets scored, kept, and stops the run.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include "examples/fashion_mnist/data.h"
#include "examples/support/program.h"
#include "examples/transfer_learning/resnet.h"

namespace fs = firesteel;
namespace transforms = fs::transforms;
using Sample = torch::data::Example<>;

namespace {

struct Flags {
  std::string model = "timm/resnet18.a1_in1k";
  std::string images;
  std::string data = "/usr/share/datasets/fashion-mnist";
  int64_t limit = 2000;
  int64_t size = 64;
  int64_t epochs = 30;
  int64_t patience = 2;
};

// The images, from 0 to 1 or as their files hold them, and the number of their classes.
std::pair<fs::Dataset<Sample>, int64_t> read_images(const Flags& flags) {
  if (!flags.images.empty()) {
    const fs::ImageFolder folder = fs::read_image_folder(flags.images);
    return {folder.dataset, std::ssize(folder.classes)};
  }
  const Split split = read_split(flags.data, "train", flags.limit);
  const auto get = [images = unit_range(split.images), labels = split.labels](int64_t index) {
    return Sample(images[index].expand({3, -1, -1}), labels[index]);
  };
  return {{split.labels.size(0), get}, 10};
}

fs::Dict transfer(const Flags& flags, const Setup& setup) {
  const auto [images, classes] = read_images(flags);
  const auto prepare = [side = flags.size](Sample sample) {
    sample.data = transforms::center_crop(transforms::resize(sample.data, side), {side, side});
    sample.data = transforms::normalize(sample.data, {0.485, 0.456, 0.406}, {0.229, 0.224, 0.225});
    return sample;
  };
  const auto flip = [](Sample sample, fs::Random& random) {
    sample.data = transforms::random_horizontal_flip(sample.data, random);
    return sample;
  };
  const auto parts = fs::random_split(images.map(prepare), {0.8, 0.2}, setup.seed);
  fs::DataLoader batches(parts[0].map(flip), {.batch_size = std::min<int64_t>(32, parts[0].size()),
                                              .shuffle = true,
                                              .drop_last = true,
                                              .workers = 2});
  fs::DataLoader validation(parts[1], {.batch_size = 32, .workers = 2});

  ResNet18 model(classes);
  fs::load_state_dict(model, fs::load_weights(fs::pretrained_file(flags.model)), {.skip = {"fc"}});
  fs::freeze(model);
  fs::unfreeze(model->layers.back());
  fs::unfreeze(model->fc);
  ResNet18 average(classes);
  model->to(setup.device);
  average->to(setup.device);

  const torch::nn::CrossEntropyLoss loss_fn;
  auto trainer =
      fs::create_supervised_trainer(model, fs::AdamW(model->parameters(), 1e-3), loss_fn);
  fs::EMAHandler(model, average, {.momentum = 0.05, .momentum_warmup = 0.5, .warmup_iters = 50})
      .attach(trainer);
  auto evaluator = fs::create_supervised_evaluator(
      average, {{"accuracy", fs::Accuracy()}, {"loss", fs::Loss(loss_fn)}});
  trainer.on(fs::events::epoch_completed, [&] { evaluator.run(validation); });

  fs::EarlyStopping(trainer, "accuracy", {.patience = flags.patience}).attach(evaluator);
  const fs::ModelCheckpoint best(
      {{"model", average}}, setup.out / "best",
      {.score_name = "accuracy", .global_step_transform = fs::global_step_from_engine(trainer)},
      {.require_empty = false});
  evaluator.on(fs::events::completed, best);
  fs::save_and_resume(trainer, setup.out / "checkpoints");
  fs::ProgressBar().attach(trainer);
  fs::ProgressBar({.description = "validation"}).attach(evaluator);

  const auto& state = trainer.run(batches, {.max_epochs = flags.epochs});
  best.reload_objects();
  fs::save_safetensors(setup.out / "model.safetensors", fs::state_dict(average));
  return {{"accuracy", evaluator.run(validation).metrics.at("accuracy")}, {"epochs", state.epoch}};
}

}  // namespace

int main(int argc, char** argv) {
  Flags flags;
  const Program program{
      .name = "transfer_learning",
      .description = "Teaches a pretrained ResNet-18 new classes. Started again, it resumes.",
      .example = "--images pets --size 224",
      .flags = {
          {"--model", &flags.model, "A folder, or a name on the Hugging Face hub"},
          {"--images", &flags.images, "A folder with a folder of images for each class"},
          {"--data", &flags.data, "Fashion-MNIST, which stands in for --images", "FIRESTEEL_DATA"},
          {"--limit", &flags.limit, "How many images of Fashion-MNIST to use"},
          {"--size", &flags.size, "The side that images are scaled to"},
          {"--epochs", &flags.epochs, "The most passes over the images"},
          {"--patience", &flags.patience, "Epochs with no gain before the run stops"}}};
  return run_program(program, argc, argv,
                     [&](const Setup& setup) { return transfer(flags, setup); });
}
