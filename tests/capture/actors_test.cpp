// Predictors in several threads, and beside a trainer.

#include <ATen/CPUGeneratorImpl.h>

#include <barrier>
#include <set>
#include <thread>

#include "firesteel/handlers/weight_snapshots.h"
#include "firesteel/optim/fused.h"
#include "firesteel/train/predictor.h"
#include "firesteel/train/trainer.h"
#include "tests/capture/inference.h"

namespace firesteel::testing {
namespace {

void in_threads(int count, const std::function<void(int)>& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int index = 0; index < count; ++index) {
    threads.emplace_back(
        [&, index] { EXPECT_EQ(error_of([&] { work(index); }), "(nothing was thrown)"); });
  }
}

TEST(Actors, ShareAPredictorAndGetTheBitsThatOneThreadDoes) {
  const auto model = make_policy();
  const Predictor predict(model, {.capture = true, .threads = 1});
  std::vector<std::pair<at::Tensor, at::Tensor>> cases;
  for (int i = 0; i < 12; ++i) {
    const at::Tensor x = torch::randn({1 + i % 3, 6});
    cases.emplace_back(x, predict(x).cpu());
    EXPECT_TRUE(close(cases.back().second, model->expected(x), 1e-4, 1e-5));
  }
  const int calls = device().is_cpu() ? 1000 : 60;
  in_threads(4, [&](int index) {
    for (int call = 0; call < calls; ++call) {
      const auto& [x, expected] = cases[(call + 5 * index) % cases.size()];
      ASSERT_TRUE(predict(x).cpu().equal(expected));
    }
  });
  EXPECT_LE(model->calls, 4 * (calls_to_record(3) + 4));
}

TEST(Actors, CallAtOnceEachWithItsOwnThreadCount) {
  const int before = torch::get_num_threads();
  std::barrier inside(3);
  const auto count = [&] {
    inside.arrive_and_wait();
    return torch::get_num_threads();
  };
  const Predictor limited(count, {.threads = before + 2});
  in_threads(3, [&](int index) {
    EXPECT_EQ(index < 2 ? limited() : count(), index < 2 ? before + 2 : before);
    EXPECT_EQ(torch::get_num_threads(), before);
  });
}

TEST(Actors, NeitherDisturbNorRepeatTheDrawsOfAnotherThread) {
  for (const bool samples : {false, true}) {
    std::multiset<double> drawn;
    const auto draw = [&] { drawn.insert(torch::rand({}, at::kDouble).item<double>()); };
    int calls = 0;
    const auto function = [&](const at::Tensor& x) {
      ++calls;
      in_threads(1, [&](int /*index*/) { draw(); });
      return samples ? torch::rand_like(x) : x + 1;
    };
    const Predictor predict(function, {.capture = true});
    for (int call = 0; call < 3; ++call) {
      const auto result = predict(torch::zeros({}, at::kDouble)).item<double>();
      if (samples) drawn.insert(result);
      draw();
    }
    EXPECT_EQ(calls, stand_in_gpu() != nullptr ? 2 : 1);
    for (const double number : drawn) EXPECT_EQ(drawn.count(number), 1);
  }
}

TEST(Actors, PlayBesideACapturedTrainerWithoutChangingItsBits) {
  const auto train = [](int actors) {
    std::vector<std::shared_ptr<Policy>> copies{make_policy(), make_policy()};
    const auto model = make_policy();
    model->train();
    auto trainer = create_supervised_trainer(model, SGD(model->parameters(), 0.1),
                                             torch::nn::MSELoss(), {.capture = true});
    const WeightSnapshots snapshots(model);
    snapshots.attach(trainer);
    const std::vector<torch::data::Example<>> data(20,
                                                   {torch::randn({5, 6}), torch::randn({5, 3})});
    in_threads(actors + 1, [&](int index) {
      if (index == actors) return static_cast<void>(trainer.run(data));
      const auto& copy = copies[index];
      const Predictor predict(copy, {.capture = true, .threads = 1});
      const at::Generator own = at::detail::createCPUGenerator(index);
      for (int call = 0; call < 20; ++call) {
        snapshots.load_into(copy);
        const at::Tensor x = torch::randn({1 + call % 2, 6}, own);
        ASSERT_TRUE(close(predict(x), copy->expected(x), 1e-4, 1e-5));
      }
    });
    return model->first->weight.detach();
  };
  EXPECT_TRUE(close(train(2), train(0), 0, 0));
}

TEST(Actors, APredictorInATrainersLossBecomesPartOfItsRecording) {
  const auto train = [](bool capture) {
    const auto teacher = make_policy(1);
    const auto student = make_policy();
    const Predictor target(teacher, {.capture = capture});
    const auto loss = [&](const at::Tensor& y_pred, const at::Tensor& x) {
      return torch::mse_loss(y_pred, target(x));
    };
    auto trainer = create_supervised_trainer(student, SGD(student->parameters(), 0.1), loss,
                                             {.capture = capture});
    for (int step = 0; step < 4; ++step) {
      const at::Tensor x = torch::randn({5, 6});
      target(x);
      trainer.step({x, x});
    }
    EXPECT_EQ(student->calls, capture ? calls_to_record(1) : 4);
    return student->last->weight.detach();
  };
  EXPECT_TRUE(close(train(true), train(false), 1e-4, 1e-5));
}

}  // namespace
}  // namespace firesteel::testing
