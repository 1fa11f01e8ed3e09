// It replaces operator new to count bytes, and so is a program of its own.

#include <torch/torch.h>

#include <cstdlib>
#include <new>

#include "firesteel/firesteel.h"
#include "tests/support/support.h"

namespace {

thread_local size_t allocated_bytes = 0;

using Attach = std::function<void(fs::Engine<fs::Nothing, double>&, int index)>;

// The bytes that it takes to attach so many, to run once, and to save and load the state.
double cost_of(int count, const Attach& attach) {
  const size_t before = allocated_bytes;
  fs::Engine<fs::Nothing, double> engine([] { return 1.0; });
  for (int index = 0; index < count; ++index) attach(engine, index);
  engine.run({.epoch_length = 1});
  engine.load_state_dict(engine.state_dict());
  return static_cast<double>(allocated_bytes - before);
}

// A vector that doubles may be half as full at one size as at the other.
void expect_linear(const Attach& attach) {
  const double ratio = cost_of(10'000, attach) / cost_of(1'000, attach);
  EXPECT_GT(ratio, 5);
  EXPECT_LT(ratio, 20);
}

TEST(Attaching, HandlersCostsInProportionToTheirNumber) {
  int calls = 0;
  expect_linear([&](auto& engine, int index) {
    engine.on(fs::events::iteration_completed, [&] { ++calls; },
              {.order = static_cast<fs::Order>(index % 3)});
  });
  EXPECT_EQ(calls, 11'000);
}

TEST(Attaching, HandlersWithStateOfOneNameCostsInProportionToTheirNumber) {
  struct CounterWithALongName {
    void operator()() { ++calls; }
    fs::Dict state_dict() const { return {{"calls", calls}}; }
    void load_state_dict(const fs::Dict& state) { calls = state.get<int>("calls"); }
    int calls = 0;
  };
  expect_linear([](auto& engine, int /*index*/) {
    engine.on(fs::events::iteration_completed, CounterWithALongName());
  });
}

TEST(Attaching, MetricsCostsInProportionToTheirNumber) {
  expect_linear([](auto& engine, int index) {
    fs::Average().attach(engine, "the mean with number " + std::to_string(index));
  });
}

}  // namespace

// A sanitizer's own form of this would not match the operator delete below.
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  allocated_bytes += size;
  return std::malloc(std::max<size_t>(size, 1));
}

void* operator new(size_t size) {
  if (void* memory = operator new(size, std::nothrow)) return memory;
  throw std::bad_alloc();
}

void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { std::free(memory); }
