#include "firesteel/graph/passes/passes.h"

#include <random>

#include "tests/graph/tracing.h"

namespace firesteel::testing {
namespace {

using ::testing::ElementsAre;

std::vector<std::string> operators_after_passes(const Function& function) {
  return operators_of(graph::run_passes(traced(function, torch::ones({3})).graph, {}));
}

TEST(Passes, RemoveWhatNothingUses) {
  const at::Tensor counter = torch::zeros({});
  EXPECT_THAT(operators_after_passes([&](const at::Tensor& x) -> Tensors {
                x.exp().neg_();
                counter.add_(1);
                at::rand_like(x);
                at::_assert_async(x[0]);
                return {x.sin()};
              }),
              ElementsAre("add_.Scalar", "rand_like", "_assert_async", "sin"));
}

TEST(Passes, MergeWhatIsRepeated) {
  EXPECT_THAT(operators_after_passes([](const at::Tensor& x) -> Tensors {
                const at::Tensor first = x.cos() * 2;
                return {first + x.cos() * 2};
              }),
              ElementsAre("cos", "mul.Scalar", "add.Tensor"));
}

TEST(Passes, KeepApartWhatIsRandomWrittenOrReturned) {
  EXPECT_THAT(operators_after_passes([](const at::Tensor& x) -> Tensors {
                const at::Tensor written = x.cos().neg_();
                const at::Tensor noise = at::rand_like(x) - at::rand_like(x);
                return {at::stack({written, x.cos(), noise}), x.sin(), x.sin()};
              }),
              ElementsAre("cos", "neg_", "rand_like", "rand_like", "sub.Tensor", "cos", "stack",
                          "sin", "sin"));
}

TEST(Passes, CutBeforeTheUpdateOrDropItsGradients) {
  const at::Tensor weight = torch::ones({2});
  const at::Tensor half = torch::tensor(0.5F);
  const auto update = [&](at::TensorList gradients) {
    at::_foreach_mul_(gradients, half);
    at::_fused_sgd_(weight, gradients, {}, 0, 0, /*lr=*/1, 0, false, false, false);
  };
  const at::Tensor x = torch::tensor({2.F, 4.F});
  const graph::Trace trace =
      traced([](const at::Tensor& y) -> Tensors { return {y * 1}; }, x, {.update = update});
  const auto run = [&](const graph::PassOptions& options, const std::vector<double>& numbers) {
    return interpreted(graph::run_passes(trace.graph, options), trace.bindings, x, numbers).at(0);
  };
  EXPECT_TRUE(close(run({.keeps_update = false}, {}), x));
  EXPECT_TRUE(close(weight, torch::ones({2})));
  EXPECT_TRUE(close(run({}, {0, 0, 1, 0}), x / 2));
  EXPECT_TRUE(close(weight, torch::tensor({0.F, -1.F})));
  EXPECT_FALSE(run({.unused_outputs = {0}}, {0, 0, 1, 0}).defined());
  EXPECT_TRUE(close(weight, torch::tensor({-1.F, -3.F})));
}

// Few operators on few tensors, so that repeats, dead calls and writes through views all meet.
Tensors random_function(uint32_t seed, const at::Tensor& x, const at::Tensor& buffer) {
  std::mt19937 random(seed);
  Tensors made{x.clone(), buffer};
  const auto any = [&] {
    return made[random() % std::min<size_t>(made.size(), 2 + random() % 12)];
  };
  for (int i = 0; i < 20; ++i) {
    const at::Tensor a = any();
    const at::Tensor b = any();
    switch (random() % 8) {
      case 0:
        a.mul_(0.5);
        break;
      case 1:
        a[1].add_(b.sum(0));
        break;
      case 2:
        made.push_back(a.t());
        break;
      case 3:
        made.push_back(a + b);
        break;
      case 4:
        made.push_back(at::dropout(a, 0.5, true));
        break;
      default:
        made.push_back(a.cos());
    }
  }
  return {any(), made.back(), made[random() % made.size()] * 2};
}

TEST(Passes, KeepTheResultsOfRandomFunctions) {
  size_t removed = 0;
  for (uint32_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    torch::manual_seed(seed);
    const at::Tensor x = torch::randn({3, 3});
    const at::Tensor buffer = torch::randn({3, 3});
    const at::Tensor plain_buffer = buffer.clone();
    const graph::Trace trace = traced(
        [&](const at::Tensor& y) { return random_function(seed, y, buffer); }, torch::ones({3, 3}));
    ASSERT_EQ(trace.obstacle, "");
    const graph::Graph step = graph::run_passes(trace.graph, {});
    removed += trace.graph.nodes.size() - step.nodes.size();
    torch::manual_seed(seed);
    const Tensors expected = random_function(seed, x, plain_buffer);
    torch::manual_seed(seed);
    expect_equal(interpreted(step, trace.bindings, x), expected);
    expect_equal({buffer}, {plain_buffer});
  }
  EXPECT_GT(removed, 1000U);
}

}  // namespace
}  // namespace firesteel::testing
