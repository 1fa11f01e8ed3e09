// The time of one call of a model: in plain LibTorch, in a Predictor, and in ONNX Runtime. They
// take turns in one process, with the same weights and the same number of threads. ONNX Runtime has
// its best case: a fixed batch, and outputs that were allocated beforehand.

#include <firesteel/firesteel.h>
#include <torch/torch.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <thread>

#include "benchmarks/inference/onnx_runtime.h"
#include "benchmarks/steps/models/dense.h"
#include "benchmarks/steps/models/images.h"

namespace {

namespace fs = firesteel;
using namespace std::chrono_literals;
using torch::Tensor;

struct Flags {
  std::string library;
  int threads;
  std::string only;  // A workload, or "".
};

struct System {
  std::function<void()> call;
  std::vector<double> microseconds{};
};

void take_turn(System& system) {
  std::this_thread::sleep_for(100ms);  // The last system's threads spin for a while.
  for (int i = 0; i < 3; ++i) system.call();
  const auto start = std::chrono::steady_clock::now();
  std::chrono::duration<double, std::micro> taken{};
  int calls = 0;
  for (; taken < 40ms; calls += 8, taken = std::chrono::steady_clock::now() - start) {
    for (int i = 0; i < 8; ++i) system.call();
  }
  system.microseconds.push_back(taken.count() / calls);
}

template <class Outputs>
std::vector<Tensor> listed(const Outputs& outputs) {
  return std::apply([](const auto&... parts) { return std::vector<Tensor>{parts...}; }, outputs);
}

void require_close(const std::vector<Tensor>& actual, const std::vector<Tensor>& expected) {
  for (size_t i = 0; i < expected.size(); ++i)
    TORCH_CHECK(actual[i].allclose(expected[i], 1e-3, 1e-4), "the systems' results differ");
}

// `make` returns a module, and a function that calls it and returns a tuple.
template <class Make>
void compare(const Flags& flags, const char* name, const Make& make, const Tensor& input) {
  if (!flags.only.empty() && flags.only != name) return;
  const auto fresh = [&] {
    torch::manual_seed(0);
    auto made = make();
    made.first->eval();
    return made;
  };
  const auto plain = fresh();
  const auto other = fresh();  // Its weights get another layout.
  const fs::Predictor by_default(plain.second, {.modules = {plain.first}});
  const fs::Predictor captured(other.second,
                               {.modules = {other.first}, .capture = true, .channels_last = true});

  const torch::NoGradGuard no_grad;
  const std::vector<Tensor> expected = listed(plain.second(input));
  std::vector<Tensor> outputs;
  fs::ExportOptions options{.dynamic_batch = false, .module = plain.first};
  for (const Tensor& output : expected) {
    options.output_names.push_back("output_" + std::to_string(outputs.size()));
    outputs.push_back(torch::zeros_like(output));
  }
  const auto file = std::filesystem::temp_directory_path() /
                    ("bench_inference_" + std::to_string(getpid()) + ".onnx");
  fs::export_model(file, plain.second, {input}, options);
  OnnxSession session(flags.library, file, flags.threads, input, outputs);
  std::filesystem::remove(file);
  session.run();
  for (const auto& actual : {outputs, listed(by_default(input)), listed(captured(input))})
    require_close(actual, expected);

  const auto in_libtorch = [&] {
    const c10::InferenceMode fastest;
    plain.second(input);
  };
  std::vector<System> systems{{in_libtorch},
                              {[&] { by_default(input); }},
                              {[&] { captured(input); }},
                              {[&] { session.run(); }}};
  constexpr int kRounds = 5;
  for (int round = 0; round < kRounds; ++round) std::ranges::for_each(systems, take_turn);
  std::printf("| `%s` | %d |", name, static_cast<int>(input.size(0)));
  for (System& system : systems) {
    std::ranges::sort(system.microseconds);
    std::printf(" %.1f |", system.microseconds[kRounds / 2]);
  }
  std::printf(" %.2fx |\n",
              systems[3].microseconds[kRounds / 2] / systems[2].microseconds[kRounds / 2]);
}

auto ppo() {
  const auto model = std::make_shared<workloads::ActorCritic>();
  return std::pair(model, [model](const Tensor& observations) {
    return std::tuple(model->actor->forward(observations), model->critic->forward(observations));
  });
}

auto tower() {
  const auto model = workloads::tower().model.ptr();
  return std::pair(model,
                   [model](const Tensor& boards) { return std::tuple(model->forward(boards)); });
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2 || argc > 4 || argv[1][0] == '-') {
    std::puts(
        "usage: bench_inference LIBRARY [THREADS [ppo|tower]]\n"
        "LIBRARY is libonnxruntime.so.*, in onnxruntime/capi/ of the Python package. THREADS is 2 "
        "by"
        " default.");
    return 2;
  }
  try {
    const Flags flags{argv[1], argc > 2 ? std::stoi(argv[2]) : 2, argc > 3 ? argv[3] : ""};
    torch::set_num_threads(flags.threads);
    std::puts(
        "| Microseconds | Batch | LibTorch | `Predictor` | captured | ONNX Runtime | Speed-up over "
        "it |"
        "\n|---|---|---|---|---|---|---|");
    for (const int64_t batch : {1, 64}) compare(flags, "ppo", ppo, torch::randn({batch, 17}));
    for (const int64_t batch : {1, 64})
      compare(flags, "tower", tower, torch::randn({batch, 8, 8, 8}));
  } catch (const std::exception& error) {
    std::fprintf(stderr, "bench_inference: %s\n", error.what());
    return 1;
  }
}
