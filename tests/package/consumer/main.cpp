// Uses every name of the trainer that outside programs rely on, on the device that is named.

#include <firesteel/firesteel.h>
#include <torch/torch.h>
namespace fs = firesteel;

int main(int argc, char** argv) {
  const torch::Device device = fs::device(argc > 1 ? argv[1] : "cpu");
  torch::nn::Linear model(1, 1);
  model->to(device);
  torch::optim::SGD optimizer(model->parameters(), 0.1);
  std::vector<torch::data::Example<>> data{{torch::ones({4, 1}), torch::ones({4, 1})}};

  auto trainer = fs::create_supervised_trainer(model, optimizer, torch::nn::MSELoss(),
                                               {.device = device,
                                                .amp_mode = fs::AmpMode::fp16,
                                                .scaler = true,
                                                .gradient_accumulation_steps = 3,
                                                .tail = fs::Tail::carry,
                                                .clip_grad_norm = 1.0});
  int64_t windows = 0;
  trainer.on(fs::events::iteration_completed.every(10), [](auto& engine) { engine.terminate(); });
  trainer.on(fs::events::gradients_ready, [&] { ++windows; });
  trainer.on(fs::events::optimizer_stepped, [] {});
  trainer.on(fs::events::step_skipped, [] {});

  const auto& state = trainer.run(data, {.max_epochs = 20});
  TORCH_CHECK(state.iteration == 10 && state.epoch == 10 && windows == 3);
  TORCH_CHECK(state.optimizer_steps + state.skipped_steps == 3 && state.scaler != nullptr);
  TORCH_CHECK(state.output.loss.device() == device && state.output.y_pred.dtype() == torch::kHalf);
  TORCH_CHECK(state.output.loss.isfinite().item<bool>());

  // A large product and a vector function, for which LibTorch opens more libraries.
  const torch::Tensor ones = torch::ones({128, 128}, device);
  TORCH_CHECK(ones.matmul(ones).log2().allclose(7 * ones));
}
