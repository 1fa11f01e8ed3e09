// Seeded random models, trained captured on the test's device, and uncaptured with LibTorch's own
// kernels on the same device.

#include <random>

#include "firesteel/train/activation_checkpoint.h"
#include "tests/capture/training.h"

namespace firesteel::testing {
namespace {

namespace nn = torch::nn;

constexpr int64_t kWidth = 16;

/// Each layer takes the last result and an earlier one, both of shape [batch, kWidth].
struct RandomModel : nn::Module {
  using Layer = std::function<at::Tensor(const at::Tensor&, const at::Tensor&)>;

  explicit RandomModel(std::mt19937& random) {
    for (size_t i = 0, count = 3 + random() % 5; i < count; ++i) {
      Layer layer = make_layer(random() % 14);
      if (random() % 6 == 0) {
        layer = [layer](const at::Tensor& x, const at::Tensor& y) {
          return checkpoint_activations(layer, x, y);
        };
      }
      layers.emplace_back(std::move(layer), random() % (i + 1));
    }
    if (random() % 4 == 0) shared->weight.requires_grad_(false);
  }

  template <class Module>
  Module add(const Module& module) {
    return register_module(std::to_string(children().size()), module);
  }

  Layer make_layer(uint32_t kind) {
    using X = const at::Tensor&;
    switch (kind) {
      case 0:
        return [linear = add(nn::Linear(kWidth, kWidth))](X x, X /*y*/) mutable {
          return linear(x).relu_();
        };
      case 1:
        return [this](X x, X y) { return shared(x) + y; };
      case 2:
        return [this](X x, X /*y*/) { return at::gelu(x.mm(shared->weight)); };
      case 3:
        return [norm = add(nn::BatchNorm1d(nn::BatchNormOptions(kWidth).eps(0.1)))](
                   X x, X /*y*/) mutable { return norm(x); };
      case 4:
        return [norm = add(nn::LayerNorm(nn::LayerNormOptions({kWidth})))](X x, X y) mutable {
          return norm(x + y);
        };
      case 5:
        return [](X x, X /*y*/) { return at::dropout(x, 0.25, true); };
      case 6:
        return [](X x, X y) { return x * y.sigmoid() + y.sigmoid(); };
      case 7:
        return [](X x, X y) { return at::cat({x.chunk(2, 1)[1], y.slice(1, 0, kWidth, 2)}, 1); };
      case 8:
        return [](X x, X y) {
          at::Tensor copy = x.clone();
          copy.slice(1, 2, 6).mul_(0.5).add_(y.slice(1, 8, 12).tanh());
          return copy;
        };
      case 9:
        return
            [conv = add(nn::Conv2d(nn::Conv2dOptions(1, 4, 3).padding(1)))](X x, X /*y*/) mutable {
              return at::avg_pool2d(conv(x.reshape({-1, 1, 4, 4})), 2).flatten(1);
            };
      case 10:
        return [](X x, X y) {
          const at::Tensor heads = x.reshape({-1, 1, 4, 4});
          return at::scaled_dot_product_attention(heads, y.reshape({-1, 1, 4, 4}), heads, {}, 0,
                                                  true)
              .flatten(1);
        };
      case 11:
        return [mean = register_buffer(std::to_string(buffers().size()), torch::zeros({kWidth}))](
                   X x, X /*y*/) {
          mean.lerp_(x.detach().mean(0), 0.3);
          return x - mean;
        };
      case 12:
        return [](X x, X y) { return at::silu(x.t().contiguous().softmax(0).t() + y); };
      default:
        return [table = add(nn::Embedding(5, kWidth))](X x, X /*y*/) mutable {
          return x + table(at::arange(x.size(0), x.options().dtype(at::kLong)) % 5);
        };
    }
  }

  at::Tensor forward(const at::Tensor& x) {
    ++calls;
    std::vector<at::Tensor> results{first(x)};
    for (const auto& [layer, earlier] : layers)
      results.push_back(layer(results.back(), results[earlier]));
    return last(results.back());
  }

  nn::Linear first = register_module("first", nn::Linear(6, kWidth));
  nn::Linear shared = register_module("shared", nn::Linear(kWidth, kWidth));
  nn::Linear last = register_module("last", nn::Linear(kWidth, 3));
  std::vector<std::pair<Layer, size_t>> layers;
  int calls = 0;
};

// A large epsilon keeps Adam from magnifying a gradient that is only rounding.
std::shared_ptr<torch::optim::Optimizer> make_optimizer(uint32_t kind,
                                                        const std::vector<at::Tensor>& weights) {
  switch (kind) {
    case 0:
      return std::make_shared<SGD>(weights, SGDOptions(0.03).momentum(0.8).weight_decay(0.01));
    case 1:
      return std::make_shared<Adam>(weights, AdamOptions(0.01).eps(1e-2).weight_decay(0.01));
    case 2:
      return std::make_shared<AdamW>(weights, AdamWOptions(0.01).eps(1e-2));
    case 3:
      return std::make_shared<Adagrad>(weights, AdagradOptions(0.02).eps(1e-2));
    default:
      return std::make_shared<torch::optim::RMSprop>(weights,
                                                     torch::optim::RMSpropOptions(0.003).eps(1e-2));
  }
}

struct Outcome {
  std::vector<at::Tensor> tensors;
  int calls;
};

Outcome train_random_model(uint32_t seed, bool capture) {
  std::mt19937 random(seed);
  torch::manual_seed(seed);
  const auto model = std::make_shared<RandomModel>(random);
  model->to(device());
  const auto optimizer = make_optimizer(random() % 5, model->parameters());
  TrainerOptions<> options{.capture = capture, .tune_cpu = capture};
  if (random() % 4 == 0) options.gradient_accumulation_steps = 2;
  if (random() % 2 == 0) options.clip_grad_norm = 0.5;
  if (random() % 4 == 0) options.clip_grad_value = 0.05;
  options.keep_gradients = random() % 2 == 0;
  auto trainer = create_supervised_trainer(model, optimizer, nn::CrossEntropyLoss(), options);
  Outcome outcome;
  trainer.on(events::iteration_completed, [&] {
    outcome.tensors.push_back(trainer.state().output.loss);
    outcome.tensors.push_back(trainer.state().output.y_pred);
    auto& rates = optimizer->param_groups()[0].options();
    rates.set_lr(rates.get_lr() * 0.9);
  });
  if (random() % 5 == 0) {
    trainer.on(events::gradients_ready, [&] { model->last->bias.mutable_grad().neg_(); });
  }
  std::vector<torch::data::Example<>> data;
  data.reserve(4);
  for (int i = 0; i < 4; ++i) data.emplace_back(torch::randn({8, 6}), torch::randint(3, {8}));
  trainer.run(data, {.max_epochs = 2});
  for (const auto& list : {model->parameters(), model->buffers()})
    outcome.tensors.insert(outcome.tensors.end(), list.begin(), list.end());
  if (options.keep_gradients) outcome.tensors.push_back(model->first->weight.grad());
  outcome.calls = model->calls;
  return outcome;
}

void expect_agreement(uint32_t first_seed, uint32_t count) {
  for (uint32_t seed = first_seed; seed < first_seed + count; ++seed) {
    SCOPED_TRACE(::testing::Message() << "seed " << seed);
    const Outcome captured = train_random_model(seed, true);
    const Outcome plain = train_random_model(seed, false);
    // A CUDA graph cannot rewind the generator, for checkpointed dropout.
    if (!replays_cuda_graphs()) {
      EXPECT_EQ(captured.calls, calls_of(1));
    }
    ASSERT_EQ(captured.tensors.size(), plain.tensors.size());
    for (size_t i = 0; i < plain.tensors.size(); ++i) {
      ASSERT_TRUE(close(captured.tensors[i], plain.tensors[i], 1e-3, 1e-4)) << "tensor " << i;
    }
  }
}

TEST(RandomModels, TrainAlikeCapturedAndUncaptured) {
  expect_agreement(0, device().is_xla() ? 6 : 150);
}

TEST(SlowRandomModels, TrainAlikeCapturedAndUncaptured) {
  expect_agreement(1000, device().is_xla() ? 60 : 2000);
}

}  // namespace
}  // namespace firesteel::testing
