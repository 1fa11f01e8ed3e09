// process_trainee FOLDER WORD...: trains with a bar, logs and checkpoints in FOLDER, and writes
// weights.safetensors there. The words are those below, and those of surroundings.h.

#include <torch/torch.h>
#include <unistd.h>

#include <csignal>
#include <iostream>

#include "firesteel/firesteel.h"
#include "tests/process/surroundings.h"

namespace {

namespace fs = firesteel;
using fs::testing::Words;

constexpr std::string_view kOddName = "caf\xe9 \x1b]0;title\x07\x1b[31m\xc2\x9b";

struct ReturnFromMain {};

// Tells the test where the program stands, and waits for a line or the end of its input.
void meet_test(std::string_view place) {
  std::cout << place << '\n' << std::flush;
  std::string line;
  std::getline(std::cin, line);
}

void train(const std::filesystem::path& folder, const Words& words);

void fork_in_run(const std::filesystem::path& folder, const Words& words, fs::Logger& logger) {
  if (words.contains("child-trains") || words.contains("child-logs")) {
    if (const int child = fork()) return fs::testing::wait_for_child(child);
    alarm(120);
    if (words.contains("child-trains")) train(folder / "child", {});
    if (words.contains("child-logs")) logger.flush();
    std::exit(0);
  }
  if (words.contains("child-is-terminated")) {
    if (const int child = fork()) return fs::testing::wait_for_child(child, SIGTERM);
    std::raise(SIGTERM);
    _exit(0);
  }
  if (words.contains("helper") && fork() == 0) {
    close(STDOUT_FILENO);
    close(STDERR_FILENO);
    std::cin.ignore(std::numeric_limits<std::streamsize>::max());
    _exit(0);
  }
  if (!words.contains("child-exits") && !words.contains("child-returns")) return;
  if (const int child = fork()) return fs::testing::wait_for_child(child);
  alarm(8);  // LibTorch gives up on its missing threads after 10 s.
  if (words.contains("child-exits")) std::exit(0);
  throw ReturnFromMain();
}

void backward_on(torch::Device device) {
  const torch::Tensor x = torch::ones({2}, torch::device(device).requires_grad(true));
  (3 * x).sum().backward();
  if (x.grad().sum().item<float>() != 6) throw std::runtime_error("a wrong gradient");
}

void train(const std::filesystem::path& folder, const Words& words) {
  torch::manual_seed(0);
  const torch::Tensor x = torch::randn({192, 12});
  fs::TensorLoader data(x, x.sum(1).gt(0).to(torch::kLong), {.batch_size = 16, .shuffle = true});
  torch::nn::Sequential model(torch::nn::Linear(12, 1024), torch::nn::ReLU(),
                              torch::nn::Linear(1024, 2));
  model->to(fs::device(words.contains("xla") ? "xla" : "cpu"));
  fs::AdamW optimizer(model->parameters(), 1e-3);
  auto trainer = fs::create_supervised_trainer(model, optimizer, torch::nn::CrossEntropyLoss());

  const std::string name(words.contains("odd-names") ? kOddName : "accuracy");
  fs::Accuracy().attach(trainer, name);
  fs::ProgressBar({.description = name, .line_interval = {}}).attach(trainer);
  fs::Logger logger(trainer, {.folder = folder});
  logger.add(fs::LineLogger());
  logger.attach(trainer, {.every = 1});
  logger.log_params({{name, 1234.5}});
  fs::save_and_resume(trainer, folder, {.on = fs::events::iteration_completed, .n_saved = {}});

  fs::stop_on_signal(trainer);
  if (words.contains("daemon") && daemon(/*nochdir=*/1, /*noclose=*/1) != 0) std::abort();

  trainer.on(fs::events::iteration_completed, [&] {
    if (trainer.state().iteration != 15) return;
    if (words.contains("stop")) trainer.terminate();
    // The child of `child-returns` leaves by an exception, which the trainer must not see.
    if (!words.contains("child-returns")) fork_in_run(folder, words, logger);
    if (words.contains("pause")) meet_test("paused");
  });
  if (words.contains("child-returns")) {
    trainer.start();
    for (const auto& batch : data) trainer.step(batch);
    fork_in_run(folder, words, logger);
    trainer.finish();
  } else {
    trainer.run(data, {.max_epochs = 2});
  }
  fs::Dict weights;
  for (const auto& item : model->named_parameters()) weights[item.key()] = item.value();
  fs::save_safetensors(folder / "weights.safetensors", weights);
}

void run(const std::filesystem::path& folder, const Words& words) {
  fs::testing::prepare_process(words);
  if (words.contains("backward-first")) backward_on(torch::kCPU);
  if (words.contains("in-child")) {
    if (const int child = fork()) return fs::testing::wait_for_child(child);
  }
  train(folder, words);
  if (words.contains("linger")) meet_test("finished");
}

}  // namespace

int main(int argc, char** argv) {
  try {
    run(argv[1], {argv + 2, argv + argc});
  } catch (const ReturnFromMain&) {
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
