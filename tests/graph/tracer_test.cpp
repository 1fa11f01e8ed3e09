// The expected values are those of the function itself, called on LibTorch alone.

#include <torch/library.h>

#include <thread>

#include "firesteel/graph/difference.h"
#include "firesteel/graph/printer.h"
#include "tests/graph/tracing.h"

namespace firesteel::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

void expect_same_on_other_input(const Function& function) {
  const graph::Trace trace = traced(function, torch::randn({4, 6}));
  ASSERT_EQ(trace.obstacle, "");
  const at::Tensor x = torch::randn({5, 6}).slice(0, 1);
  torch::manual_seed(3);
  const Tensors expected = function(x);
  const at::Tensor next_draw = torch::rand({2});
  torch::manual_seed(3);
  expect_equal(interpreted(trace.graph, trace.bindings, x), expected);
  EXPECT_TRUE(close(torch::rand({2}), next_draw, 0, 0));
}

TEST(Tracer, KeepsWritesThroughViews) {
  expect_same_on_other_input([](const at::Tensor& x) -> Tensors {
    at::Tensor y = x.exp();
    const at::Tensor before = y.sum();
    y.t()[2].mul_(x.select(1, 0));
    y.diagonal().zero_();
    y.unsqueeze_(0);
    return {before, y, y.slice(2, 1, 6, 2), x.t()};
  });
}

TEST(Tracer, KeepsListsOutArgumentsAndComplexNumbers) {
  expect_same_on_other_input([](const at::Tensor& x) -> Tensors {
    at::Tensor grown = torch::empty({0});
    at::cat_out(grown, {x, x * 2});
    const at::Tensor picked = x.index({torch::indexing::Slice(), torch::arange(3)});
    const at::Tensor z = at::complex(x, x.flip(0));
    return {grown, picked, at::_foreach_norm({x, picked})[1], at::real(z.conj().mm(z.t()))};
  });
}

TEST(Tracer, KeepsABackwardPass) {
  const at::Tensor weight = torch::randn({3, 6}, torch::requires_grad());
  expect_same_on_other_input([&](const at::Tensor& x) {
    return torch::autograd::grad({at::linear(x, weight).tanh().square().mean()}, {weight});
  });
}

TEST(Tracer, DrawsAnewAndRepeatsADrawThatWasRewound) {
  expect_same_on_other_input([](const at::Tensor& x) -> Tensors {
    at::Generator generator = at::detail::getDefaultCPUGenerator();
    const at::Tensor start = generator.get_state();
    const at::Tensor first = at::rand_like(x);
    const at::Tensor second = at::rand_like(x);
    const at::Tensor end = generator.get_state();
    generator.set_state(start);
    const at::Tensor again = at::rand_like(x);
    generator.set_state(end);
    return {first, second, again, at::rand_like(x)};
  });
}

TEST(Tracer, SeesTheStatisticsThatBatchNormWrites) {
  torch::nn::BatchNorm1d norm(6);
  const graph::Trace trace = traced(
      [&](const at::Tensor& x) -> Tensors { return {norm(x).detach()}; }, torch::randn({4, 6}));
  EXPECT_TRUE(close(norm->running_mean, torch::zeros({6})));
  const at::Tensor x = torch::randn({4, 6});
  interpreted(trace.graph, trace.bindings, x);
  EXPECT_TRUE(close(norm->running_mean, 0.1 * x.mean(0)));
  EXPECT_EQ(norm->num_batches_tracked.item<int64_t>(), 1);
}

TEST(Tracer, RecordsTheUpdateWithoutRunningIt) {
  const at::Tensor weight = torch::ones({2});
  const auto descend = [&](at::TensorList gradients) {
    at::_fused_sgd_(weight, gradients, {}, 0, 0, /*lr=*/0.5, 0, false, false, false);
  };
  const at::Tensor x = torch::tensor({2.F, 4.F});
  const graph::Trace trace =
      graph::trace({.generator = at::detail::getDefaultCPUGenerator(), .update = descend}, x,
                   [&]() -> Tensors { return {x * 1}; });
  EXPECT_TRUE(close(weight, torch::ones({2})));
  EXPECT_EQ(trace.graph.numbers.at(2).name, "lr");
  interpreted(trace.graph, trace.bindings, x, {0, 0, 0.25, 0});
  EXPECT_TRUE(close(weight, torch::tensor({0.5F, 0.F})));
}

TEST(Tracer, NamesWhatCannotBeAGraph) {
  const auto obstacle = [](const Function& function) {
    return traced(function, torch::ones({3})).obstacle;
  };
  EXPECT_THAT(
      obstacle([](const at::Tensor& x) -> Tensors { return {at::one_hot(x.to(at::kLong))}; }),
      HasSubstr("one_hot calls aten::_local_scalar_dense"));
  EXPECT_THAT(obstacle([](const at::Tensor& x) -> Tensors { return {x.nonzero()}; }),
              HasSubstr("depends on the data (aten::nonzero)"));
  EXPECT_THAT(obstacle([](const at::Tensor& x) -> Tensors { return {x.data().neg_().abs()}; }),
              HasSubstr("changes its batch"));
  EXPECT_THAT(obstacle([](const at::Tensor& x) -> Tensors {
                torch::manual_seed(77);
                return {at::rand_like(x)};
              }),
              HasSubstr("sets the random generator"));
}

TEST(Tracer, FindsReadsThatAreHiddenInAnOperator) {
  const auto obstacle = [](const std::function<at::Tensor(const at::Tensor&)>& function) {
    return traced([&](const at::Tensor& x) -> Tensors { return {function(x)}; },
                  torch::ones({1}, at::kLong))
        .obstacle;
  };
  const at::Tensor scores = torch::zeros({4, 1, 3});
  EXPECT_THAT(obstacle([&](const at::Tensor& n) { return at::ctc_loss(scores, n, n, n); }),
              HasSubstr("reads sizes from a tensor on the host (ctc_loss)"));
  EXPECT_THAT(obstacle([&](const at::Tensor& n) { return scores.tensor_split(n)[0]; }),
              HasSubstr("(tensor_split)"));
  EXPECT_THAT(obstacle([&](const at::Tensor& n) {
                return torch::nn::utils::rnn::pack_padded_sequence(scores, n).data();
              }),
              HasSubstr("(_pack_padded_sequence)"));
  EXPECT_THAT(obstacle([&](const at::Tensor& n) {
                const c10::InferenceMode inference;
                return scores.narrow(0, n[0], 1);
              }),
              HasSubstr("narrow calls aten::_local_scalar_dense"));
  EXPECT_THAT(obstacle([](const at::Tensor& /*n*/) {
                return at::rand({2}, at::detail::createCPUGenerator(1));
              }),
              HasSubstr("a random generator of its own"));
  const at::Generator lasting = at::detail::createCPUGenerator(1);
  EXPECT_EQ(obstacle([&](const at::Tensor& /*n*/) { return at::rand({2}, lasting); }), "");
}

TEST(Tracer, LeavesTheFakeKeyToLibTorch) {
  const auto has_fallback = [] {
    return c10::Dispatcher::singleton().hasBackendFallbackForDispatchKey(c10::DispatchKey::Fake);
  };
  // As a LibTorch with C++ fake tensors has.
  torch::Library taken(torch::Library::IMPL, "_", c10::DispatchKey::Fake, __FILE__, __LINE__);
  if (!has_fallback()) taken.fallback(torch::CppFunction::makeFallthrough());
  expect_same_on_other_input([](const at::Tensor& x) -> Tensors { return {x.sin()}; });
}

TEST(Tracer, SeesAnOperatorThatTheFunctionDefines) {
  std::optional<torch::Library> library;
  const Function function = [&](const at::Tensor& x) -> Tensors {
    if (!library) {
      library.emplace(torch::Library::DEF, "firesteel_graph_test", std::nullopt, __FILE__,
                      __LINE__);
      library->def("triple(Tensor x) -> Tensor");
      library->impl("triple", c10::DispatchKey::CPU, [](const at::Tensor& y) { return y * 3; });
    }
    return {c10::Dispatcher::singleton()
                .findSchemaOrThrow("firesteel_graph_test::triple", "")
                .typed<at::Tensor(const at::Tensor&)>()
                .call(x)};
  };
  traced([](const at::Tensor& x) -> Tensors { return {-x}; }, torch::ones({1}));
  EXPECT_THAT(operators_of(traced(function, torch::ones({1})).graph),
              ElementsAre("firesteel_graph_test::triple"));
}

TEST(Tracer, DoesNotSeeOtherThreads) {
  const Function function = [](const at::Tensor& x) -> Tensors {
    std::thread([state = at::ThreadLocalState()] {
      const at::ThreadLocalStateGuard inherited(state);
      EXPECT_EQ(torch::ones({3}).sum().item<double>(), 3);
    }).join();
    return {x.cos()};
  };
  EXPECT_THAT(operators_of(traced(function, torch::ones({1})).graph), ElementsAre("cos"));
}

TEST(Bindings, AreStaleOnceATensorIsMovedFrozenOrGone) {
  for (const std::function<void(at::Tensor&)>& change :
       std::vector<std::function<void(at::Tensor&)>>{
           [](at::Tensor& k) { k.set_data(k + 1); }, [](at::Tensor& k) { k.requires_grad_(true); },
           [](at::Tensor& k) { k.unsqueeze_(0); }, [](at::Tensor& k) { k = k + 1; }}) {
    at::Tensor k = torch::ones({2});
    const auto trace = traced([&](const at::Tensor& x) -> Tensors { return {x * k}; }, k);
    k.mul_(2);
    EXPECT_TRUE(trace.bindings.are_current(trace.graph));
    change(k);
    EXPECT_FALSE(trace.bindings.are_current(trace.graph));
  }
}

TEST(Printer, ShowsInputsViewsWritesAndDraws) {
  const at::Tensor weight = torch::ones({3, 2}, torch::requires_grad());
  const Function function = [&](const at::Tensor& x) -> Tensors {
    const at::NoGradGuard no_grad;
    const at::Tensor y = x.mm(weight.t());
    y[1].add_(0.5);
    return {y + at::rand_like(y)};
  };
  const auto name = [](const c10::Storage& /*storage*/) { return "'weight'"; };
  EXPECT_EQ(graph::to_text(traced(function, torch::ones({4, 2}), {.name_of = name}).graph),
            "graph on cpu\n"
            "  %0: f32[4,2] = user\n"
            "  %1: f32[3,2] = parameter 'weight'\n"
            "forward:\n"
            "  %2: f32[4,3] = mm(%0, %1 as f32[2,3]{1,2})\n"
            "  add_.Scalar(%2 as f32[3]+3, other=0.5) writes %2 -> %3\n"
            "  %4: f32[4,3] = rand_like(%3) draws #0\n"
            "  %5: f32[4,3] = add.Tensor(%3, %4)\n"
            "return %5\n");
}

std::string difference(const Function& before, const Function& now) {
  graph::Trace a = traced(before, torch::ones({2}));
  graph::Trace b = traced(now, torch::zeros({2}));
  return graph::first_difference({a.graph, a.bindings}, {b.graph, b.bindings});
}

TEST(Difference, NamesTheOperatorAndTheValue) {
  const auto times = [](const auto& factor) -> Function {
    return [=](const at::Tensor& x) -> Tensors { return {x.sin() * factor}; };
  };
  const at::Tensor k = torch::ones({2});
  EXPECT_EQ(difference(times(2.5), times(2.5)), "");
  EXPECT_EQ(difference(times(NAN), times(NAN)), "");
  EXPECT_EQ(difference(times(k), times(k)), "");
  EXPECT_THAT(difference(times(2.5), times(0.5)),
              HasSubstr("'other' of mul.Scalar was 2.5, and is now 0.5"));
  EXPECT_THAT(difference(times(k), times(k.clone())),
              HasSubstr("'other' of mul.Tensor was a tensor of f32[2], and is now another one"));
  const Function sine = [](const at::Tensor& x) -> Tensors { return {x.sin()}; };
  EXPECT_EQ(difference(sine, times(2.5)), "it now also calls mul.Scalar");
  EXPECT_EQ(difference(times(2.5), sine), "it no longer calls mul.Scalar");
  EXPECT_THAT(difference(sine, [](const at::Tensor& x) -> Tensors { return {x.cos()}; }),
              HasSubstr("it called sin, and now calls cos"));
  const auto returning = [](size_t which) -> Function {
    return [=](const at::Tensor& x) -> Tensors { return {Tensors{x.sin(), x.cos()}[which]}; };
  };
  EXPECT_THAT(difference(returning(0), returning(1)), HasSubstr("returns other tensors"));
}

}  // namespace
}  // namespace firesteel::testing
