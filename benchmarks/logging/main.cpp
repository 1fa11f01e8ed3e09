// What the Fashion-MNIST example's logging costs. Two copies of its training, one with its logging
// and one without, take short turns in one process, so that the machine's noise meets both alike.
//
// Usage: bench_logging DEVICE [ROUNDS] [EPOCHS] [control]. With `control`, neither copy logs.

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <fstream>
#include <iomanip>
#include <iostream>

#include "examples/fashion_mnist/logging.h"
#include "examples/fashion_mnist/model.h"

namespace fs = firesteel;

namespace {

constexpr int64_t kTrainingSamples = 60'000;
constexpr int64_t kTestSamples = 10'000;
// It does not divide the logging interval, so a read rarely coincides with the wait of a turn's
// end.
constexpr int kIterationsInATurn = 13;

class Training {
 public:
  Training(torch::Device device, const torch::Tensor& images, const torch::Tensor& labels,
           int64_t most_batches = kTrainingSamples)
      : device_(device),
        model_(model_on(device)),
        batches_(loader(images, labels, kTrainingSamples, most_batches)),
        test_batches_(loader(images, labels, kTestSamples, most_batches)) {
    fs::RunningAverage().attach(trainer_, "loss");
    evaluation_ =
        trainer_.on(fs::events::epoch_completed, [this] { evaluator_.run(test_batches_); });
  }

  void skip_evaluation() { evaluation_.remove(); }

  void start(const std::optional<std::filesystem::path>& log_folder, int64_t epochs) {
    timed([&] {
      if (log_folder) {
        fs::ConfusionMatrix(10).attach(evaluator_, "confusion_matrix");
        attach_logging(trainer_, evaluator_, model_, optimizer_, flags_, *log_folder);
      }
      trainer_.start(batches_, {.max_epochs = epochs});
    });
  }

  /// Returns whether the run goes on.
  bool take_turn() {
    timed([&] {
      for (int i = 0; i < kIterationsInATurn; ++i) trainer_.step();
    });
    return trainer_.is_running();
  }

  double seconds() const { return seconds_; }

 private:
  static torch::nn::Sequential model_on(torch::Device device) {
    torch::manual_seed(0);
    torch::nn::Sequential model = make_model();
    model->to(device);
    return model;
  }

  // However few batches it has, its last one is as short as that of all the samples.
  static fs::TensorLoader loader(const torch::Tensor& images, const torch::Tensor& labels,
                                 int64_t samples, int64_t most_batches) {
    const int64_t size = Flags().batch_size;
    samples = std::min(samples, (most_batches - 1) * size + samples % size);
    return {images.slice(0, 0, samples),
            labels.slice(0, 0, samples),
            {.batch_size = size, .shuffle = true}};
  }

  void timed(const std::function<void()>& work) {
    const auto began = std::chrono::steady_clock::now();
    work();
    fs::wait(device_);
    seconds_ += std::chrono::duration<double>(std::chrono::steady_clock::now() - began).count();
  }

  const Flags flags_;
  torch::Device device_;
  torch::nn::Sequential model_;
  fs::AdamW optimizer_{model_->parameters(), fs::AdamWOptions(1e-3)};
  fs::TensorLoader batches_;
  fs::TensorLoader test_batches_;
  fs::SupervisedEngine trainer_ =
      fs::create_supervised_trainer(model_, optimizer_, torch::nn::CrossEntropyLoss());
  fs::SupervisedEngine evaluator_ = fs::create_supervised_evaluator(
      model_, {{"accuracy", fs::Accuracy()}, {"loss", fs::Loss(torch::nn::CrossEntropyLoss())}});
  fs::HandlerHandle evaluation_;
  double seconds_ = 0;
};

/// The processor time of the sinks' threads, which work during the turns of both copies.
double sink_seconds() {
  double nanoseconds = 0;
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string name;
    double spent = 0;
    if (!(std::ifstream(task.path() / "comm") >> name) || name != "firesteel-log") continue;
    if (!(std::ifstream(task.path() / "schedstat") >> spent)) {
      throw std::runtime_error("this kernel does not tell a thread's processor time");
    }
    nanoseconds += spent;
  }
  return nanoseconds / 1e9;
}

void measure(torch::Device device, int rounds, int64_t epochs, bool control) {
  const torch::Tensor labels = torch::randint(10, {kTrainingSamples});
  const torch::Tensor images = torch::randn({kTrainingSamples, 1, 28, 28});
  {
    // Compiles the programs that the copies share. Each compiles its others in the first round, and
    // with the confusion matrix the evaluator's is among them.
    Training warm_up(device, images, labels, /*most_batches=*/3);
    if (!control) warm_up.skip_evaluation();
    warm_up.start(std::nullopt, 1);
    while (warm_up.take_turn()) {
    }
  }
  const auto folder =
      std::filesystem::temp_directory_path() / ("bench_logging." + std::to_string(getpid()));
  std::cout << "| Device | Plain, s | Logged, s | Sinks, s | Cost |\n|---|---|---|---|---|\n";
  for (int round = 0; round < rounds; ++round) {
    Training plain(device, images, labels);
    Training logged(device, images, labels);
    plain.start(std::nullopt, epochs);
    logged.start(control ? std::nullopt : std::optional(folder), epochs);
    for (std::array order{&plain, &logged}; order[0]->take_turn() + order[1]->take_turn() > 0;) {
      std::ranges::reverse(order);
    }
    const double sinks = sink_seconds();
    const double cost = (logged.seconds() + sinks) / plain.seconds() - 1;
    std::cout << std::fixed << std::setprecision(3) << "| " << device << " | " << plain.seconds()
              << " | " << logged.seconds() << " | " << sinks << " | " << std::setprecision(2)
              << 100 * cost << "% |\n"
              << std::flush;
  }
  std::filesystem::remove_all(folder);
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const bool control = arguments.size() == 4 && arguments[3] == "control";
  if (arguments.empty() || (arguments.size() > 3 && !control)) {
    std::cerr << "usage: bench_logging DEVICE [ROUNDS] [EPOCHS] [control]\n";
    return 2;
  }
  try {
    measure(fs::device(arguments[0]), arguments.size() > 1 ? std::stoi(arguments[1]) : 3,
            arguments.size() > 2 ? std::stoi(arguments[2]) : Flags().epochs, control);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << "bench_logging: " << error.what() << '\n';
    return 1;
  }
}
