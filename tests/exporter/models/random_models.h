#pragma once

// Models that are drawn from a seed: stacks and branches of layers and of code that reads sizes.

#include <firesteel/firesteel.h>

#include "tests/exporter/models/specimen.h"

namespace specimens {

/// Each step takes and gives `[batch, kChannels, length]`.
class RandomModel {
 public:
  explicit RandomModel(uint64_t seed) : random_(seed) {}

  Specimen draw() {
    std::vector<Step> steps;
    for (int64_t count = 2 + random_.below(5); count > 0; --count) {
      steps.push_back(random_.chance(0.25) ? resizing() : branch(2));
    }
    const Step body = chain(std::move(steps));
    const Step head = this->head();
    return {parts_.module,
            [=](const Tensors& x) { return Tensors{head(body(x[0]))}; },
            {reals({B, kChannels, L})}};
  }

 private:
  using Step = std::function<Tensor(const Tensor&)>;
  static constexpr int64_t kChannels = 6;

  static Step chain(std::vector<Step> steps) {
    return [steps = std::move(steps)](Tensor x) {
      for (const Step& step : steps) x = step(x);
      return x;
    };
  }

  template <class Holder>
  Step layer(const Holder& module) {
    return [module = parts_.add(module)](const Tensor& x) mutable { return module->forward(x); };
  }

  static Step across_channels(const Step& step) {
    return [step](const Tensor& x) { return step(x.transpose(1, 2)).transpose(1, 2); };
  }

  Step one_of(const std::vector<Step>& steps) { return steps[random_.below(std::ssize(steps))]; }

  // It keeps the length, as all do that it is made of.
  Step branch(int depth) {
    if (depth == 0 || random_.chance(0.5)) {
      if (!earlier_.empty() && random_.chance(0.15)) return one_of(earlier_);  // Tied weights.
      return earlier_.emplace_back(random_.chance(0.55) ? learning() : computing());
    }
    const Step a = chain({branch(depth - 1), branch(depth - 1)});
    const Step b = branch(depth - 1);
    return one_of({
        [=](const Tensor& x) { return x + a(x) - 0.5 * b(x); },
        [=](const Tensor& x) { return b(x).sigmoid().mul(x).add_(a(x)); },
        [=](const Tensor& x) { return torch::stack({a(x), b(x)}, 1).mean(1); },
        [=](const Tensor& x) { return torch::cat({a(x), b(x)}, 1).slice(1, 0, 2 * kChannels, 2); },
    });
  }

  Step learning() {
    const int64_t reach = random_.below(3);
    switch (random_.below(9)) {
      case 0:
        return layer(nn::Conv1d(nn::Conv1dOptions(kChannels, kChannels, 2 * reach + 1)
                                    .padding(reach)
                                    .groups(reach + 1)));
      case 1:
        return across_channels(layer(nn::Linear(kChannels, kChannels)));
      case 2:
        return layer(nn::BatchNorm1d(kChannels));
      case 3:
        return across_channels(layer(nn::LayerNorm(nn::LayerNormOptions({kChannels}).eps(0.1))));
      case 4:
        return layer(nn::GroupNorm(nn::GroupNormOptions(2, kChannels).eps(0.1)));
      case 5:
        return chain({layer(nn::PReLU()), layer(nn::Dropout(0.2))});
      case 6:
        return [gru = parts_.add(nn::GRU(kChannels, kChannels))](const Tensor& x) mutable {
          return std::get<0>(gru(x.permute({2, 0, 1}))).permute({1, 2, 0});
        };
      case 7:
        return [attention =
                    parts_.add(nn::MultiheadAttention(kChannels, 2))](const Tensor& x) mutable {
          const Tensor y = x.permute({2, 0, 1});
          return std::get<0>(attention(y, y, y)).permute({1, 2, 0});
        };
      default:
        return [weight = parts_.parameter(torch::randn({kChannels, kChannels}) / 3)](
                   const Tensor& x) { return torch::einsum("oc,bcl->bol", {weight, x}).tanh(); };
    }
  }

  Step computing() {
    return one_of({
        [](const Tensor& x) { return torch::gelu(x); },
        [](const Tensor& x) { return x.softmax(2); },
        [](const Tensor& x) { return (x - 0.1).relu_(); },
        [](const Tensor& x) { return x - x.sum(2, true) / x.size(2); },
        [](const Tensor& x) { return x.cumsum(2) / std::sqrt(x.size(2)); },
        [](const Tensor& x) { return x * (1.0 / x.size(0)) + x.mean(0, true); },
        [](const Tensor& x) { return x + torch::arange(x.size(2), x.options()).sin(); },
        [](const Tensor& x) { return x + torch::linspace(0, 1, x.size(2), x.options()); },
        [](const Tensor& x) { return x.flip(2) + x.roll(1, 2); },
        [](const Tensor& x) { return x + x.select(2, x.size(2) - 1).unsqueeze(2); },
        [](const Tensor& x) { return torch::where(x > 0, x, x.exp() - 1); },
        [](const Tensor& x) {
          return x.reshape({x.size(0) * kChannels, x.size(2)}).tanh().view(x.sizes());
        },
        [](const Tensor& x) {
          return x.reshape({x.size(0), 2, 3, -1})
              .transpose(1, 2)
              .reshape({-1, kChannels, x.size(2)});
        },
        [](const Tensor& x) {
          const Tensor later = torch::ones({x.size(2), x.size(2)}, x.options()).triu(1).gt(0);
          return x.matmul(
              x.mT().matmul(x).div(kChannels).masked_fill(later, -INFINITY).softmax(2).mT());
        },
        [](const Tensor& x) {
          Tensor y = x.clone();
          y.narrow(1, 1, 2).mul_(2).add_(x.narrow(1, 4, 2));
          y.select(2, 0).fill_(0.5);
          return y;
        },
        [](const Tensor& x) {
          Tensor y = torch::zeros({x.size(0), kChannels, x.size(2) + 1}, x.options());
          y.index_put_({torch::indexing::Ellipsis, torch::indexing::Slice(1)}, x);
          return x + y.narrow(2, 0, x.size(2));
        },
    });
  }

  Step resizing() {
    switch (random_.below(4)) {
      case 0:
        return layer(nn::Conv1d(nn::Conv1dOptions(kChannels, kChannels, 3).stride(2).padding(1)));
      case 1:
        return layer(
            nn::ConvTranspose1d(nn::ConvTranspose1dOptions(kChannels, kChannels, 3).stride(2)));
      default:
        return one_of({
            [](const Tensor& x) { return torch::max_pool1d(x, 3, 2, 1); },
            [](const Tensor& x) { return torch::constant_pad_nd(x, {2, 1}); },
            [](const Tensor& x) { return torch::constant_pad_nd(x, {0, (4 - x.size(2) % 4) % 4}); },
            [](const Tensor& x) { return torch::cat({x, x.mean(2, true)}, 2); },
            [](const Tensor& x) { return x.narrow(2, 0, (x.size(2) + 1) / 2); },
            [](const Tensor& x) { return torch::upsample_nearest1d(x, 2 * x.size(2)); },
        });
    }
  }

  Step head() {
    const Step linear = layer(nn::Linear(kChannels, 3));
    return one_of({
        [=](const Tensor& x) { return linear(x.mean(2)); },
        [=](const Tensor& x) { return linear(x.mT().reshape({x.size(0) * x.size(2), -1})); },
        [=](const Tensor& x) { return linear(x.mT()).view({x.size(0), 3 * x.size(2)}); },
    });
  }

  firesteel::Random random_;
  Parts parts_;
  std::vector<Step> earlier_;
};

}  // namespace specimens
