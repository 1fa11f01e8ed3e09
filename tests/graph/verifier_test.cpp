#include "tests/graph/tracing.h"

namespace firesteel::testing {
namespace {

// %1 = exp(%0); neg_(%1) writes %1 -> %2; %3 = sin(%2); return %3
std::string refusal_of(const std::function<void(graph::Graph&)>& damage) {
  graph::Graph step = traced([](const at::Tensor& x) -> Tensors { return {x.exp().neg_().sin()}; },
                             torch::ones({3}))
                          .graph;
  damage(step);
  return error_of([&] { graph::verify(step, "my_pass"); });
}

graph::Operand& operand_of(graph::Graph& step, size_t node) {
  return step.nodes[node].arguments[0].operands[0];
}

TEST(Verifier, NamesThePassTheNodeAndTheRule) {
  using graph::Graph;
  using ::testing::HasSubstr;
  EXPECT_EQ(refusal_of([](Graph& /*step*/) {}), "(nothing was thrown)");
  EXPECT_THAT(refusal_of([](Graph& step) { operand_of(step, 2).value = 1; }),
              HasSubstr("after my_pass: node 2 (sin): %1 is read after %2 has overwritten it"));
  EXPECT_THAT(refusal_of([](Graph& step) { step.nodes.erase(step.nodes.begin()); }),
              HasSubstr("%1 is read before it is defined"));
  EXPECT_THAT(refusal_of([](Graph& step) { step.nodes.push_back(step.nodes[2]); }),
              HasSubstr("%3 begins a block that has begun before"));
  EXPECT_THAT(refusal_of([](Graph& step) { operand_of(step, 2).type.offset = 1; }),
              HasSubstr("reaches 16 bytes, and its block has 12"));
  EXPECT_THAT(refusal_of([](Graph& step) { operand_of(step, 2).value = 9; }),
              HasSubstr("%9 has no block"));
  EXPECT_THAT(refusal_of([](Graph& step) { operand_of(step, 1).value = 0; }),
              HasSubstr("a block that it was not given"));
  EXPECT_THAT(refusal_of([](Graph& step) { step.nodes[0].arguments.clear(); }),
              HasSubstr("expected 1 arguments, got 0"));
  EXPECT_THAT(refusal_of([](Graph& step) { step.nodes[1].stage = graph::Stage::update; }),
              HasSubstr("comes after the update"));
  EXPECT_THAT(refusal_of([](Graph& step) { step.nodes[0].arguments[0].number = 0; }),
              HasSubstr("cannot have the number input $0"));
  EXPECT_THAT(refusal_of([](Graph& step) { step.outputs[0].value = 0; }),
              HasSubstr("lies in an input's block"));
}

}  // namespace
}  // namespace firesteel::testing
