// bench_checkpoint FOLDER TENSORS ELEMENTS saves a module of that many float32 parameters twice,
// and bench_checkpoint FOLDER loads it. Both print what they measured as lines of NAME=VALUE.

#include <firesteel/firesteel.h>
#include <sys/resource.h>
#include <torch/torch.h>

#include <chrono>
#include <iostream>

namespace fs = firesteel;

namespace {

double seconds_of(const std::function<void()>& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

int64_t peak_bytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss * 1024;
}

void time_saves(const std::filesystem::path& folder, int tensors, int64_t elements) {
  torch::nn::Module model;
  for (int i = 0; i < tensors; ++i) {
    model.register_parameter("weight" + std::to_string(i), torch::rand({elements}));
  }
  const fs::ModelCheckpoint checkpoint({{"model", model}}, folder);
  const int64_t before = peak_bytes();
  int64_t step = 0;
  for (const char* which : {"first", "later"}) {
    const double stall = seconds_of([&] { checkpoint.save(++step); });
    const double rest = seconds_of([&] { checkpoint.wait(); });
    std::cout << which << " stall=" << stall << '\n';
    std::cout << which << " durable save=" << stall + rest << '\n';
  }
  std::cout << "extra bytes=" << peak_bytes() - before << '\n';
}

void time_load(const std::filesystem::path& folder) {
  fs::Dict loaded;
  const auto load = [&] { loaded = fs::load_checkpoint(folder / "model_2.safetensors"); };
  std::cout << "load=" << seconds_of(load) << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 4) {
    std::cerr << "usage: bench_checkpoint FOLDER [TENSORS ELEMENTS]\n";
    return 2;
  }
  if (argc == 4) time_saves(argv[1], std::stoi(argv[2]), std::stoll(argv[3]));
  if (argc == 2) time_load(argv[1]);
}
