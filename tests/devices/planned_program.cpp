// A training program for planning_test.py: planned_program FOLDER [WORD...]. It keeps its files in
// FOLDER, and prints a line for each iteration.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <iostream>
#include <set>

namespace fs = firesteel;

namespace {

using torch::Tensor;

// Two models that each take two steps in an iteration. With no engine, only the first, with no
// sync.
void train_two(torch::Device device, bool has_engine) {
  std::vector<std::function<void()>> steps;
  for (int i = 0; i < 2; ++i) {
    torch::nn::Linear model(torch::nn::LinearOptions(64, 32).bias(false));
    model->to(device);
    steps.emplace_back(
        [model, device, optimizer = std::make_shared<fs::Adam>(model->parameters())]() mutable {
          for (int pass = 0; pass < 2; ++pass) {
            optimizer->zero_grad();
            model(torch::ones({256, 64}, device)).square().mean().backward();
            optimizer->step();
          }
        });
  }
  const auto iterate = [&](int /*batch*/) {
    for (const auto& step : steps) step();
    return 0;
  };
  if (has_engine) {
    fs::make_engine<int>(iterate).run(std::vector<int>(10));
  } else {
    for (int i = 0; i < 10; ++i) steps[0]();
  }
}

// Of its four layers of 64 by 64, one trains. The others are frozen, made frozen, and left out of
// the optimizer. The first is used twice. The data and a buffer are on the device, and as large.
struct PartlyFrozen : torch::nn::Module {
  explicit PartlyFrozen(torch::Device device) {
    const auto square = [&] { return torch::ones({64, 64}, device); };
    frozen = register_parameter("frozen", square()).requires_grad_(false);
    register_parameter("tied", frozen, /*requires_grad=*/false);
    born_frozen = register_parameter("born_frozen", square(), /*requires_grad=*/false);
    left_out = register_parameter("left_out", square());
    trained = register_parameter("trained", square());
    table = register_buffer("table", square());
  }

  Tensor forward(const Tensor& x) const {
    const Tensor input = (x + table).detach().requires_grad_();
    return input.mm(frozen).mm(born_frozen).mm(left_out).mm(trained).mm(frozen);
  }

  Tensor frozen, born_frozen, left_out, trained, table;
};

void train_partly_frozen(torch::Device device, const std::set<std::string>& words) {
  const auto model = std::make_shared<PartlyFrozen>(device);
  const Tensor x = torch::ones({64, 64}, device);
  if (words.contains("loop")) {
    fs::Adam optimizer(std::vector{model->trained});
    for (int i = 0; i < 10; ++i) {
      model->zero_grad();
      torch::mse_loss(model->forward(x), x).backward();
      optimizer.step();
      fs::sync(device);
    }
    return;
  }
  fs::create_supervised_trainer(model, fs::Adam(std::vector{model->trained}), torch::nn::MSELoss(),
                                {.capture = words.contains("capture")})
      .run(std::vector<torch::data::Example<>>(10, {x, x}));
}

// The same steps twice, and only the second time with the same bits asked for.
void train_then_repeat(torch::Device device) {
  for (const bool deterministic : {false, true}) {
    std::cout << "run\n";
    torch::nn::Linear model(4, 4);
    model->to(device);
    fs::create_supervised_trainer(model, fs::SGD(model->parameters(), 0.1), torch::nn::MSELoss(),
                                  {.deterministic = deterministic})
        .run(std::vector<torch::data::Example<>>(3, {torch::ones({2, 4}), torch::ones({2, 4})}));
  }
}

void train(const std::filesystem::path& folder, const std::set<std::string>& words) {
  const torch::Device device = fs::device("auto");
  std::cout << fs::describe(device) << '\n';
  if (words.contains("frozen")) return train_partly_frozen(device, words);
  if (words.contains("repeat")) return train_then_repeat(device);
  if (words.contains("two")) return train_two(device, words.contains("engine"));
  torch::nn::Linear model(torch::nn::LinearOptions(64, 32).bias(false));
  model->to(device);
  if (words.contains("narrow")) model->to(torch::kBFloat16);
  // Each of these writes the parameter in a graph of its own, and none is a step.
  for (int i = 0; i < 3; ++i) {
    const torch::NoGradGuard no_grad;
    model->weight.mul_(0.5);
    fs::sync(device);
  }
  fs::save_safetensors(folder / "weights.safetensors", {{"weight", model->weight}});
  fs::save_checkpoint(folder / "settings.safetensors", {{"width", 64}});

  const auto loss = [reads = words.contains("read")](const Tensor& y_pred, const Tensor& y) {
    const Tensor error = torch::mse_loss(y_pred, y);
    if (reads) std::cout << "read " << (error + 1).item<float>() << '\n';
    return error;
  };
  auto trainer = fs::create_supervised_trainer(
      model, fs::Adam(model->parameters()), loss,
      {.gradient_accumulation_steps = words.contains("accumulate") ? 2 : 1,
       .capture = words.contains("capture"),
       .keep_gradients = !words.contains("drop")});
  trainer.on(fs::events::iteration_started, [] { std::cout << "iteration\n"; });
  fs::save_and_resume(trainer, folder / "run", {.on = fs::events::iteration_completed});
  const torch::Tensor x =
      torch::ones({words.contains("uneven") ? 255 : 256, 64}, model->weight.dtype());
  if (words.contains("evaluate")) {
    fs::create_supervised_evaluator(model, {{"accuracy", fs::Accuracy()}})
        .run(std::vector<torch::data::Example<>>(2, {x, torch::zeros({256}, torch::kLong)}));
  }
  if (words.contains("fail"))
    trainer.on(fs::events::iteration_started.once(2),
               [] { throw std::runtime_error("on purpose"); });
  trainer.run(std::vector<torch::data::Example<>>(10, {x, x.narrow(1, 0, 32)}));
}

}  // namespace

int main(int argc, char** argv) {
  try {
    train(argv[1], {argv + 2, argv + argc});
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
