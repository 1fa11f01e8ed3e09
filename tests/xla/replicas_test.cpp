#include "firesteel/data/tensor_loader.h"
#include "firesteel/devices/properties.h"
#include "firesteel/metrics/accuracy.h"
#include "firesteel/metrics/loss.h"
#include "firesteel/optim/fused.h"
#include "firesteel/train/evaluator.h"
#include "firesteel/train/trainer.h"
#include "tests/xla/compare.h"

namespace {

namespace nn = torch::nn;
using Batches = std::vector<torch::data::Example<>>;

Batches random_batches(std::initializer_list<int64_t> sizes) {
  torch::manual_seed(1);
  Batches batches;
  for (const int64_t size : sizes) {
    batches.emplace_back(torch::randn({size, 2, 4, 4}), torch::randint(3, {size}));
  }
  return batches;
}

nn::Sequential small_cnn(torch::Device where) {
  torch::manual_seed(0);
  nn::Sequential model(nn::Conv2d(nn::Conv2dOptions(2, 4, 3).padding(1).bias(false)),
                       nn::BatchNorm2d(4), nn::ReLU(), nn::MaxPool2d(2), nn::Flatten(),
                       nn::Linear(16, 3));
  model->to(where);
  return model;
}

void expect_same_state(const nn::Sequential& actual, const nn::Sequential& expected) {
  for (const auto& [tensors, right] :
       {std::pair(actual->named_parameters(), expected->named_parameters()),
        std::pair(actual->named_buffers(), expected->named_buffers())}) {
    for (const auto& item : tensors) {
      EXPECT_TRUE(fs::testing::close(item.value(), right[item.key()], 1e-5, 1e-5)) << item.key();
    }
  }
}

class Replicas : public testing::Test {
  void SetUp() override {
    if (fs::testing::count_xla_devices() < 4) GTEST_SKIP() << "it needs four XLA devices";
  }
};

class ReplicaCounts : public Replicas, public testing::WithParamInterface<int64_t> {};
INSTANTIATE_TEST_SUITE_P(Replicas, ReplicaCounts, testing::Values(2, 4));

TEST_P(ReplicaCounts, TrainAsOneDeviceDoesOnTheWholeBatch) {
  const Batches batches = random_batches({8, 8, 7, 8, 3});
  nn::Sequential expected = small_cnn(torch::kCPU);
  torch::optim::SGD plain(expected->parameters(), torch::optim::SGDOptions(0.1).momentum(0.9));
  for (const auto& batch : batches) {
    plain.zero_grad();
    nn::functional::cross_entropy(expected->forward(batch.data), batch.target).backward();
    plain.step();
  }

  nn::Sequential model = small_cnn(fs::testing::device());
  auto trainer = fs::create_supervised_trainer(
      model, fs::SGD(model->parameters(), fs::SGDOptions(0.1).momentum(0.9)),
      nn::CrossEntropyLoss(), {.replicas = GetParam()});
  const fs::testing::XlaDelta delta;
  trainer.run(batches);
  constexpr int kWeightChecks = 2;  // Before and after the epoch.
  EXPECT_EQ(delta.executions(), 5 + kWeightChecks);
  EXPECT_EQ(delta.reads(), kWeightChecks);
  expect_same_state(model, expected);
}

// The rows that fill up an uneven batch are zeros, of which the logarithm makes infinities and NaN.
TEST_F(Replicas, RowsThatFillUpABatchCountNowhere) {
  using torch::Tensor;
  using Mixer = Tensor (*)(const Tensor&);
  const std::map<std::string, Mixer> mixers{
      {"attention",
       [](const Tensor& x) {
         const Tensor shared = x.narrow(1, 0, 2);
         return torch::scaled_dot_product_attention(x, shared, shared, {}, 0, true, {}, true);
       }},
      {"merged rows",
       [](const Tensor& x) {
         const Tensor rows = x.view({-1, 6});
         return (rows.softmax(0) * rows.amax(0) + rows.argmin(0) + rows.cumsum(1)).view_as(x);
       }},
      {"rows in the middle",
       [](const Tensor& x) {
         const Tensor rows = x.permute({2, 0, 1, 3}).reshape({3, -1, 6});
         return x * rows.bmm(rows.mT()).mean() + rows.reshape({-1, 6}).std(0);
       }},
      {"pairs of samples",
       [](const Tensor& x) {
         const Tensor rows = x.flatten(1);
         return (rows.mm(rows.t()) / 50).softmax(1).mm(rows).view_as(x);
       }},
      {"along the rows",
       [](const Tensor& x) {
         return x.flip(0) + x.cumsum(0) + x.roll(1, 0) * x[-1] + std::get<0>(x.sort(0)) +
                torch::cat({x, x}).tanh().mean(0);
       }},
      {"indices",
       [](const Tensor& x) {
         const Tensor order = x.argsort();
         const Tensor table = x.mean({0, 1}).t();
         return x.gather(-1, order) + torch::embedding(table, order).sum(-1) +
                x.index_select(1, torch::arange(4, order.options()).flip(0));
       }},
      {"spectra",
       [](const Tensor& x) { return x * torch::fft::hfft2(x.detach()).narrow(-1, 0, 6) / 20; }},
      {"windows", [](const Tensor& x) {
         const Tensor kernel = x.mean(0).view({4, 2, 3, 3}) / 4;
         return torch::max_pool2d(torch::conv2d(x, kernel, {}, 1, 1, 1, 2), 3, 1, 1) +
                torch::avg_pool2d(x, 3, 1, 1) + torch::group_norm(x, 2);
       }}};
  torch::manual_seed(0);
  const Batches batches{{torch::rand({5, 4, 3, 6}) + 0.5, torch::randn({5, 4, 3, 6})}};
  const Tensor start = torch::randn({6, 6});
  for (const auto& mixer : mixers) {
    const auto train = [&](torch::Device where) {
      const Tensor weight = start.to(where).clone().requires_grad_();
      auto trainer = fs::create_supervised_trainer(
          [&](const Tensor& x) { return mixer.second(torch::linear(x.log(), weight)); },
          fs::SGD({weight}, 0.1), nn::MSELoss(), {.replicas = where.is_xla() ? 4 : 1});
      const auto output = trainer.run(batches).output;
      return fs::testing::Tensors{output.y_pred, output.y_pred.sum(0), output.loss, weight};
    };
    const auto actual = train(fs::testing::device());
    const auto expected = train(torch::kCPU);
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_TRUE(fs::testing::close(actual[i], expected[i], 1e-4, 1e-4))
          << mixer.first << ", result " << i;
    }
  }
}

TEST_F(Replicas, WeighEachSampleAlike) {
  for (const int64_t replicas : {2, 3}) {
    nn::Linear model(nn::LinearOptions(1, 1).bias(false));
    nn::init::zeros_(model->weight);
    model->to(fs::testing::device());
    auto trainer = fs::create_supervised_trainer(
        model, fs::SGD(model->parameters(), 1.0),
        [](const torch::Tensor& y_pred, const torch::Tensor& /*y*/) { return y_pred.mean(); },
        {.replicas = replicas});
    const torch::Tensor x = torch::tensor({1.0F, 1.0F, 1.0F, 5.0F}).unsqueeze(1);
    trainer.run(Batches{{x, x}});
    EXPECT_EQ(model->weight.item<float>(), -2) << replicas;
  }
}

TEST_F(Replicas, EvaluateEachSampleOnce) {
  for (int64_t replicas = 1; replicas <= 4; ++replicas) {
    auto evaluator =
        fs::create_supervised_evaluator([](const torch::Tensor& x) { return x * 2; }, {},
                                        {.device = fs::testing::device(), .replicas = replicas});
    std::vector<torch::Tensor> seen;
    evaluator.on(fs::events::iteration_completed,
                 [&](auto& engine) { seen.push_back(engine.state().output.y_pred.cpu()); });
    for (int64_t count = 1; count <= 17; ++count) {
      seen.clear();
      const torch::Tensor samples = torch::arange(count, torch::kFloat);
      evaluator.run(fs::TensorLoader(samples, samples, {.batch_size = 4}));
      EXPECT_TRUE(torch::equal(torch::cat(seen), 2 * samples)) << count << " on " << replicas;
    }
  }
}

TEST_F(Replicas, MetricsAreThoseOfOneDevice) {
  const Batches batches = random_batches({8, 5});
  const auto evaluate = [&](torch::Device where, int64_t replicas) {
    auto evaluator = fs::create_supervised_evaluator(
        small_cnn(where),
        {{"accuracy", fs::Accuracy()}, {"loss", fs::Loss(nn::CrossEntropyLoss())}},
        {.replicas = replicas});
    const auto& metrics = evaluator.run(batches).metrics;
    return std::pair(metrics.get<double>("accuracy"), metrics.get<double>("loss"));
  };
  const auto [accuracy, loss] = evaluate(fs::testing::device(), fs::all_devices);
  const auto [right_accuracy, right_loss] = evaluate(torch::kCPU, fs::all_devices);
  EXPECT_EQ(accuracy, right_accuracy);
  EXPECT_NEAR(loss, right_loss, 1e-6);
}

TEST_F(Replicas, HoldAPartOfTheBatchEachAndDrawTheirOwnNoise) {
  constexpr int64_t kColumns = 1 << 16;
  const auto used_by_last = [] { return *fs::memory_info(fs::device("xla:3")).used; };
  const int64_t before = used_by_last();
  auto evaluator = fs::create_supervised_evaluator(
      [](const torch::Tensor& x) { return torch::dropout(x, 0.5, /*train=*/true); }, {},
      {.device = fs::testing::device(), .replicas = 4, .check_mode = false});
  const Batches batches{{torch::ones({4, kColumns}), torch::ones({4})}};
  const torch::Tensor kept = evaluator.run(batches).output.y_pred.cpu().gt(0);
  EXPECT_NEAR(used_by_last() - before, kColumns * sizeof(float), 1024);
  for (int64_t row = 1; row < 4; ++row) {
    EXPECT_NEAR(kept[row].eq(kept[row - 1]).to(torch::kFloat).mean().item<float>(), 0.5, 0.01);
  }
}

TEST_F(Replicas, AccumulateAndClipOnBatchesThatAreOnTheDevice) {
  const auto train = [](int64_t replicas) {
    Batches batches = random_batches({8, 4, 8, 4});
    for (auto& batch : batches) batch = fs::convert_tensor(batch, fs::testing::device());
    nn::Sequential model = small_cnn(fs::testing::device());
    fs::create_supervised_trainer(
        model, fs::SGD(model->parameters(), 0.1), nn::CrossEntropyLoss(),
        {.gradient_accumulation_steps = 2, .clip_grad_norm = 0.5, .replicas = replicas})
        .run(batches);
    return model;
  };
  expect_same_state(train(4), train(1));
}

TEST_F(Replicas, ResultsOfDifferentCountsCombine) {
  const torch::Tensor samples = torch::arange(4, torch::kFloat);
  const auto doubled_on = [&](int64_t replicas) {
    return fs::create_supervised_evaluator([](const torch::Tensor& x) { return x * 2; }, {},
                                           {.device = fs::testing::device(), .replicas = replicas})
        .run(Batches{{samples, samples}})
        .output.y_pred;
  };
  EXPECT_TRUE(fs::testing::close(doubled_on(2) + doubled_on(4), 4 * samples));
}

TEST_F(Replicas, AWrongCountIsExplained) {
  const auto error_with = [](torch::Device where, int64_t replicas) {
    return fs::testing::error_of([&] {
      fs::create_supervised_evaluator(small_cnn(where), {}, {.replicas = replicas})
          .run(random_batches({4}));
    });
  };
  const torch::Device xla = fs::testing::device();
  const int64_t most = fs::testing::count_xla_devices();
  EXPECT_THAT(error_with(xla, most + 1),
              testing::HasSubstr("expected at most " + std::to_string(most) + " replicas"));
  EXPECT_THAT(error_with(xla, 0), testing::HasSubstr("expected at least 1"));
  EXPECT_THAT(error_with(torch::kCPU, 2), testing::HasSubstr("expected an XLA device for 2"));
}

}  // namespace
