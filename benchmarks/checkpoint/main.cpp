// bench_checkpoint save|load FOLDER TENSORS ELEMENTS WAIT saves a module of that many float32
// parameters twice, after WAIT seconds, or loads it. It prints its figures as lines of NAME=VALUE.

#include <firesteel/firesteel.h>
#include <sys/resource.h>
#include <torch/torch.h>

#include <chrono>
#include <iostream>
#include <thread>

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

void time_saves(const std::filesystem::path& folder, torch::nn::Module& model, double wait) {
  const int64_t before = peak_bytes();
  const fs::ModelCheckpoint checkpoint({{"model", model}}, folder);
  std::this_thread::sleep_for(std::chrono::duration<double>(wait));
  int64_t step = 0;
  for (const char* which : {"first", "later"}) {
    const double stall = seconds_of([&] { checkpoint.save(++step); });
    const double rest = seconds_of([&] { checkpoint.wait(); });
    std::cout << which << " stall=" << stall << '\n';
    std::cout << which << " durable save=" << stall + rest << '\n';
  }
  std::cout << "extra bytes=" << peak_bytes() - before << '\n';
}

void time_loads(const std::filesystem::path& folder, torch::nn::Module& model) {
  const std::filesystem::path path = folder / "model_2.safetensors";
  const auto restore = [&] { fs::Checkpoint::load_objects({{"model", model}}, path); };
  std::cout << "restore=" << seconds_of(restore) << '\n';
  fs::Dict loaded;
  std::cout << "load=" << seconds_of([&] { loaded = fs::load_checkpoint(path); }) << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 6) {
    std::cerr << "usage: bench_checkpoint save|load FOLDER TENSORS ELEMENTS WAIT\n";
    return 2;
  }
  torch::nn::Module model;
  for (int i = 0; i < std::stoi(argv[3]); ++i) {
    model.register_parameter("weight" + std::to_string(i), torch::rand({std::stoll(argv[4])}));
  }
  if (std::string_view(argv[1]) == "save") {
    time_saves(argv[2], model, std::stod(argv[5]));
  } else {
    time_loads(argv[2], model);
  }
}
