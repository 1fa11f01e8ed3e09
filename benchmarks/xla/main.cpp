// bench_xla compile SLICE FILE: what the TPU compiler says of a StableHLO program.
// bench_xla describe GPUS: the GPU as XLA's compiler is told of it.
// bench_xla train WORKLOAD float32|fastest|bf16: some steps, for `firesteel plan`.
// bench_xla record BLOCKS: the host's time for a step of `gpt` with that many blocks.
// compare.py drives them.

#include <firesteel/firesteel.h>
#include <torch/torch.h>

#include <chrono>
#include <fstream>
#include <iostream>

#include "benchmarks/steps/workloads.h"
#include "firesteel/backends/xla/gpu/models.h"
#include "firesteel/backends/xla/target_compiler.h"
#include "firesteel/devices/device.h"

namespace fs = firesteel;

namespace {

void compile_for_tpu(const std::string& slice, const std::string& path) {
  const auto program =
      fs::detail::xla::compile_for(slice, fs::detail::concat(std::ifstream(path).rdbuf()), 0);
  std::cout << R"({"bytes": )" << program.bytes << R"(, "seconds": )"
            << (program.seconds ? fs::detail::concat(*program.seconds) : "null") << "}\n";
}

void train(const std::string& workload, const std::string& precision) {
  TORCH_CHECK(precision == "float32" || precision == "fastest" || precision == "bf16",
              "expected the precision float32, fastest or bf16, but got '", precision, "'");
  if (precision != "float32") at::globalContext().setFloat32MatmulPrecision("medium");
  const torch::Device device = fs::device("xla");
  Workload work = make_workload(workload);
  work.model->to(device);
  const auto run = [&](const auto& model, auto loss) {
    const std::vector<torch::data::Example<>> data{{work.inputs, work.targets}};
    fs::create_supervised_trainer(
        model, fs::AdamW(work.model->parameters()), std::move(loss),
        {.amp_mode = precision == "bf16" ? fs::AmpMode::bf16 : fs::AmpMode::off,
         .capture = true,
         .keep_gradients = false,
         .keep_y_pred = false})
        .run(data, {.max_epochs = 1, .epoch_length = 5});
  };
  if (work.objective == Objective::own) {
    run([&](const torch::Tensor& x, const torch::Tensor& y) { return work.model->forward(x, y); },
        fs::ModelLoss());
  } else if (work.objective == Objective::squared_error) {
    run(work.model, torch::nn::MSELoss());
  } else {
    run(work.model, torch::nn::CrossEntropyLoss());
  }
}

// The clock stops before the graph ends, and the device is idle meanwhile.
void time_recording(int blocks) {
  constexpr int kBlocksEach = 4;
  constexpr int kSteps = 21;
  const torch::Device device = fs::device("xla");
  const Workload work = make_workload("gpt");
  torch::nn::Sequential model(*work.model->begin());
  for (int i = 0; i < blocks; ++i) model->push_back(make_workload("gpt").model->begin()[1]);
  for (auto layer = work.model->begin() + 1 + kBlocksEach; layer != work.model->end(); ++layer) {
    model->push_back(*layer);
  }
  model->to(device);
  auto trainer = fs::create_supervised_trainer(model, fs::AdamW(model->parameters()),
                                               torch::nn::CrossEntropyLoss());
  const int64_t tokens = work.inputs.size(1);
  const std::vector<torch::data::Example<>> data{
      {work.inputs.slice(0, 0, 1).to(device), work.targets.slice(0, 0, tokens).to(device)}};
  std::vector<double> seconds;
  std::chrono::steady_clock::time_point start;
  trainer.on(fs::events::iteration_started, [&] {
    fs::wait(device);
    start = std::chrono::steady_clock::now();
  });
  trainer.on(fs::events::iteration_completed, [&] {
    seconds.push_back(
        std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  });
  trainer.run(data, {.max_epochs = kSteps});
  std::ranges::sort(seconds);
  std::cout << R"({"seconds": )" << seconds[kSteps / 2] << "}\n";
}

}  // namespace

int main(int argc, char** argv) try {
  const std::vector<std::string> words(argv + 1, argv + argc);
  if (words.size() == 3 && words[0] == "compile") {
    compile_for_tpu(words[1], words[2]);
  } else if (words.size() == 2 && words[0] == "describe") {
    std::cout << fs::detail::target_config(*fs::detail::parse_gpus(words[1]).model) << '\n';
  } else if (words.size() == 3 && words[0] == "train") {
    train(words[1], words[2]);
  } else {
    TORCH_CHECK(words.size() == 2 && words[0] == "record",
                "usage: bench_xla compile SLICE FILE | describe GPUS | train WORKLOAD PRECISION | "
                "record BLOCKS");
    time_recording(std::stoi(words[1]));
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
