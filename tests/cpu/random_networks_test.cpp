// Seeded random networks that are large enough for the kernels, trained under each fast path and
// with plain LibTorch in double precision.

#include <random>

#include "firesteel/handlers/checkpoint/resume.h"
#include "firesteel/optim/fused.h"
#include "tests/cpu/against_libtorch.h"

namespace firesteel::testing {
namespace {

namespace nn = torch::nn;

/// Its layers keep the shape of an image. They have no kinks, at which rounding could choose a
/// side.
struct RandomNetwork : nn::Module {
  using X = const at::Tensor&;
  using Layer = std::function<at::Tensor(X)>;

  RandomNetwork(std::mt19937& random, int64_t width) : channels(width) {
    layers.push_back(of(nn::Conv2d(nn::Conv2dOptions(3, channels, 3).padding(1))));
    for (size_t i = 0, count = 3 + random() % 3; i < count; ++i) {
      Layer layer = make_layer(random() % 13, random());
      if (random() % 3 == 0) layer = [layer](X x) { return x + layer(x); };
      if (random() % 6 == 0) layer = [layer](X x) { return layer(layer(x).tanh()); };  // Tied.
      layers.push_back(std::move(layer));
    }
    layers.emplace_back(
        [head = of(nn::Linear(channels, 5))](X x) { return head(x.tanh().mean({2, 3})); });
  }

  template <class Module>
  Module add(const Module& module) {
    return register_module(std::to_string(children().size()), module);
  }
  template <class Module>
  Layer of(const Module& module) {
    return [added = add(module)](X x) mutable { return added(x); };
  }
  Layer conv(int64_t size, int64_t groups = 1, int64_t stride = 1, int64_t dilation = 1) {
    return of(nn::Conv2d(nn::Conv2dOptions(channels, channels, size)
                             .padding(size / 2 * dilation)
                             .groups(groups)
                             .stride(stride)
                             .dilation(dilation)));
  }
  /// `layer` sees each image as a sequence of its pixels.
  static Layer over_pixels(const Layer& layer) {
    return
        [=](X x) { return layer(x.flatten(2).transpose(1, 2)).transpose(1, 2).reshape(x.sizes()); };
  }

  Layer attention(uint32_t choice) {
    const Layer project = of(nn::Linear(channels, 2 * channels));
    return over_pixels([=](X x) {
      const Tensors heads = project(x).unflatten(2, {8, -1}).transpose(1, 2).split({4, 2, 2}, 1);
      std::optional<at::Tensor> mask;
      if (choice % 3 == 1) mask = at::arange(x.size(1)).remainder(5).ne(3).view({1, 1, 1, -1});
      return at::scaled_dot_product_attention(heads[0], heads[1], heads[2], mask, 0,
                                              choice % 3 == 0, std::nullopt, /*enable_gqa=*/true)
          .transpose(1, 2)
          .flatten(2);
    });
  }

  template <class Cells>
  Layer recurrent(const Cells& cells) {
    return [added = add(cells)](X x) mutable {
      const at::Tensor rows = x.permute({3, 0, 2, 1});
      return std::get<0>(added(rows.flatten(1, 2))).reshape(rows.sizes()).permute({1, 3, 2, 0});
    };
  }

  Layer make_layer(uint32_t kind, uint32_t choice) {
    switch (kind) {
      case 0:
        return [first = conv(3), norm = of(nn::BatchNorm2d(channels))](X x) {
          return at::silu(norm(first(x)));
        };
      case 1:
        return conv(3 + choice % 2 * 2, channels);
      case 2:
        return conv(1 + choice % 2 * 2, 1 + choice / 2 % 2, 1, 1 + choice / 4 % 2);
      case 3:
        return [down = conv(3, 1, 2),
                up = of(nn::ConvTranspose2d(
                    nn::ConvTranspose2dOptions(channels, channels, 4).stride(2).padding(1)))](X x) {
          return up(at::gelu(down(x)));
        };
      case 4:
        return [=](X x) {
          const at::Tensor small = at::avg_pool2d(x, 2);
          const auto sizes = x.sizes().slice(2);
          return choice % 2 == 0 ? at::upsample_nearest2d(small, sizes)
                                 : at::upsample_bilinear2d(small, sizes, false);
        };
      case 5:
        return of(nn::GroupNorm(4, channels));
      case 6:
        return [gate = conv(1)](X x) { return x * gate(x.mean({2, 3}, true)).sigmoid(); };
      case 7:
        return over_pixels(of(nn::LayerNorm(nn::LayerNormOptions({channels}))));
      case 8:
        return attention(choice);
      case 9:
        return recurrent(nn::LSTM(channels, channels));
      case 10:
        return recurrent(nn::GRU(channels, channels));
      case 11:
        return [](X x) { return at::dropout(x, 0.2, true); };
      default:
        return [](X x) { return x * (x.pow(2).mean(1, true) + 0.1).rsqrt() + x.softmax(1); };
    }
  }

  at::Tensor forward(at::Tensor x) {
    for (const Layer& layer : layers) x = layer(x);
    return x;
  }

  int64_t channels;
  std::vector<Layer> layers;
};

/// The weights and buffers after two epochs. With a folder, the run stops after each of them.
Tensors train_network(uint32_t seed, TrainerOptions<> options, at::ScalarType type,
                      const TemporaryFolder* folder = nullptr) {
  Tensors state;
  for (int64_t epochs = folder != nullptr ? 1 : 2; epochs <= 2; ++epochs) {
    std::mt19937 random(seed);
    torch::manual_seed(seed);
    const auto model = std::make_shared<RandomNetwork>(random, 24 + 8 * (random() % 3));
    model->to(type);
    const int64_t batch = 3 + random() % 10;
    const int64_t height = 8 + 2 * (random() % 4);
    std::vector<torch::data::Example<>> data;
    data.reserve(2);
    for (int i = 0; i < 2; ++i) {
      data.emplace_back(randn({batch, 3, height, 12}).to(type), torch::randint(5, {batch}));
    }
    if (random() % 4 == 0) options.gradient_accumulation_steps = 2;
    if (random() % 2 == 0) options.clip_grad_norm = 0.5;
    auto trainer =
        create_supervised_trainer(model, SGD(model->parameters(), SGDOptions(0.1).momentum(0.5)),
                                  nn::CrossEntropyLoss(), options);
    if (folder != nullptr) save_and_resume(trainer, folder->path(), {.quiet = true});
    trainer.run(data, {.max_epochs = epochs});
    state = model->parameters();
    for (const at::Tensor& buffer : model->buffers()) state.push_back(buffer);
  }
  return state;
}

void expect_networks_right(uint32_t first_seed, uint32_t count) {
  for (uint32_t seed = first_seed; seed < first_seed + count; ++seed) {
    // Dropout fills its mask in the order of its memory, so a reference has the layout of its run.
    const bool channels_last = seed % 2 == 0;
    const Tensors exact =
        train_network(seed, {.channels_last = channels_last, .tune_cpu = false}, at::kDouble);
    for (const bool capture : {false, true}) {
      SCOPED_TRACE(::testing::Message() << "seed " << seed << ", capture " << capture);
      const TrainerOptions<> options{.capture = capture, .channels_last = channels_last};
      const Tensors fast = train_network(seed, options, at::kFloat);
      const TemporaryFolder folder;
      const Tensors resumed = train_network(seed, options, at::kFloat, &folder);
      for (size_t i = 0; i < exact.size(); ++i) {
        ASSERT_TRUE(close(fast[i].to(at::kDouble), exact[i].to(at::kDouble), 1e-5, 2e-6))
            << "tensor " << i;
        ASSERT_TRUE(resumed[i].equal(fast[i])) << "tensor " << i;
      }
    }
  }
}

TEST_P(Kernels, RandomNetworksTrainAsInLibTorchAndResumeExactly) {
  expect_networks_right(8 * GetParam(), 8);
}

TEST(SlowRandomNetworks, TrainAsInLibTorchAndResumeExactly) { expect_networks_right(100, 150); }

}  // namespace
}  // namespace firesteel::testing
