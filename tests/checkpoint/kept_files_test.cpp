// No checkpoint is lost to its name, to a constant that is not finite, or to the program's end.

#include <atomic>
#include <cstdlib>

#include "tests/checkpoint/helpers.h"
#include "tests/handlers/helpers.h"
#include "tests/logging/csv.h"

namespace {

using namespace fs::testing;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Path = std::filesystem::path;
namespace events = fs::events;
namespace nn = torch::nn;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The weight in each kept file, the best or newest last.
std::vector<double> kept_weights(const fs::Checkpoint& checkpoint) {
  std::vector<double> weights;
  for (const Path& path : checkpoint.checkpoints()) {
    const nn::Linear model = scalar_model(0);
    fs::Checkpoint::load_objects({{"model", model}}, path);
    weights.push_back(weight_of(model));
  }
  return weights;
}

// The weight is the epoch, and an evaluator saves it with the next of `scores`.
std::vector<double> keep_three(const Path& folder, const std::vector<double>& scores,
                               fs::CheckpointOptions options) {
  const nn::Linear model = scalar_model(0);
  fs::Engine<> trainer([] {});
  auto evaluator = fs::create_supervised_evaluator(model);
  options.n_saved = 3;
  options.goal = fs::Goal::maximize;
  const fs::ModelCheckpoint checkpoint({{"model", model}}, folder, options,
                                       {.require_empty = false});
  evaluator.on(events::epoch_completed, [&] {
    if (!options.score_name.empty())
      evaluator.state().metrics[options.score_name] = scores.at(trainer.state().epoch - 1);
  });
  evaluator.on(events::completed, checkpoint);
  trainer.on(events::epoch_completed, [&] {
    nn::init::constant_(model->weight, trainer.state().epoch);
    evaluator.run(ones_with_target(0));
  });
  fs::save_and_resume(trainer, folder / "resume", {.quiet = true});
  trainer.run({.max_epochs = std::ssize(scores), .epoch_length = 1});
  EXPECT_EQ(count_files(folder, ".safetensors"), 3);
  return kept_weights(checkpoint);
}

TEST(KeptFiles, AreThreeForThreeScoresThatRoundAlike) {
  const TemporaryFolder folder;
  std::vector<double> scores{0.99231, 0.99233, 0.99234};
  EXPECT_THAT(keep_three(folder.path(), scores, {.score_name = "accuracy"}), ElementsAre(1, 2, 3));
  scores.insert(scores.end(), {0.992305, 0.99232});
  EXPECT_THAT(keep_three(folder.path(), scores, {.score_name = "accuracy"}), ElementsAre(5, 2, 3));
}

TEST(KeptFiles, AreTheLastThreeThatAnEvaluatorSaved) {
  const TemporaryFolder folder;
  EXPECT_THAT(keep_three(folder.path(), std::vector(5, 0.0), {}), ElementsAre(3, 4, 5));
  EXPECT_THAT(keep_three(folder.path(), std::vector(7, 0.0), {}), ElementsAre(5, 6, 7));
}

TEST(KeptFiles, MayHaveAnyScoreOfAnyName) {
  for (const std::string& name : {std::string("test/top 1"), std::string("../größe\n"),
                                  std::string("{score}"), std::string(400, 'x')}) {
    SCOPED_TRACE(name);
    const TemporaryFolder folder;
    EXPECT_THAT(keep_three(folder.path(), {-kInfinity, 1e300, -1e300}, {.score_name = name}),
                ElementsAre(1, 3, 2));
    EXPECT_THAT(
        keep_three(folder.path(), {-kInfinity, 1e300, -1e300, kInfinity}, {.score_name = name}),
        ElementsAre(3, 2, 4));
  }
}

struct MaskedImpl : nn::Module {
  explicit MaskedImpl(bool needs_gradient)
      : mask(register_parameter("mask", torch::tensor({0.0, 0.0, -kInfinity}), needs_gradient)) {}

  at::Tensor forward(const at::Tensor& x) { return (layer(x) + mask).softmax(1).narrow(1, 0, 1); }

  nn::Linear layer = register_module("layer", nn::Linear(1, 3));
  at::Tensor mask;
};
TORCH_MODULE(Masked);

TEST(KeptFiles, MayHoldAMaskOfMinusInfinityAndNothingThatBecameInfinite) {
  for (const bool needs_gradient : {false, true}) {
    SCOPED_TRACE(needs_gradient);
    const TemporaryFolder folder;
    const auto run = [&](int64_t epochs) {
      Masked model(needs_gradient);
      model->to(device());
      auto trainer =
          fs::create_supervised_trainer(model, fs::SGD(model->parameters(), 0.1), nn::MSELoss());
      trainer.on(events::iteration_completed.once(4),
                 [&] { nn::init::constant_(model->layer->bias, kInfinity); });
      trainer.on(
          events::iteration_completed,
          fs::ModelCheckpoint({{"model", model}}, folder / "last", {}, {.require_empty = false}));
      fs::save_and_resume(trainer, folder / "resume", {.n_saved = 1, .quiet = true});
      trainer.run(ones_with_target(0), {.max_epochs = epochs});
    };
    EXPECT_EQ(stderr_of([&] { run(2); }), "");
    EXPECT_THAT(stderr_of([&] { EXPECT_THAT(error_of([&] { run(4); }), HasSubstr("layer.bias")); }),
                HasSubstr("NaN or infinite"));
    EXPECT_THAT(files_in(folder / "last"), ElementsAre("model_3.safetensors"));
    EXPECT_THAT(files_in(folder / "resume"), ElementsAre("checkpoint_3.safetensors"));
  }
}

TEST(KeptFiles, AreSavedByTheNextRunIfAHandlerFailedFirst) {
  const TemporaryFolder folder;
  fs::Engine<> trainer([] {});
  trainer.on(events::epoch_completed, fs::ModelCheckpoint({{"trainer", trainer}}, folder / "all",
                                                          {.n_saved = std::nullopt}));
  trainer.on(events::epoch_completed, [] { throw std::runtime_error("broken"); });
  fs::save_and_resume(trainer, folder / "resume");
  const auto run = [&] { trainer.run({.max_epochs = 2, .epoch_length = 3}); };
  EXPECT_THAT(error_of(run), HasSubstr("broken"));
  EXPECT_THAT(error_of(run), HasSubstr("broken"));
  run();
  EXPECT_THAT(files_in(folder / "all"),
              ElementsAre("trainer_3.safetensors", "trainer_6.safetensors"));
  EXPECT_THAT(files_in(folder / "resume"),
              ElementsAre("checkpoint_3.safetensors", "checkpoint_6.safetensors"));
}

// The write is held back until `exit` is running its handlers.
void exit_during_a_write(const Path& folder) {
  static std::atomic<bool> is_exiting = false;
  fs::detail::set_file_fault_hook([](fs::detail::FileOperation operation, const Path& path) {
    if (operation == fs::detail::FileOperation::write &&
        path.string().find("large") != std::string::npos)
      is_exiting.wait(false);
    return 0;
  });
  auto trainer = counting_engine();
  fs::Logger(trainer, {.folder = folder / "logs"}).attach(trainer, {.every = 1});
  trainer.on(events::iteration_completed.once(3),
             fs::ModelCheckpoint({{"large", torch::ones({100'000'000})}}, folder / "saved"));
  trainer.on(events::iteration_started.once(4), [] {
    std::atexit([] {
      is_exiting = true;
      is_exiting.notify_all();
    });
    std::exit(0);
  });
  trainer.run({.epoch_length = 10});
}

TEST(KeptFiles, AreWholeAfterAHandlerCallsExit) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  // The child runs this test again from its top, and has to use the parent's folder.
  std::optional<TemporaryFolder> own;
  if (std::getenv("EXIT_TEST_FOLDER") == nullptr)
    setenv("EXIT_TEST_FOLDER", own.emplace().path().c_str(), 1);
  const Path folder = std::getenv("EXIT_TEST_FOLDER");
  EXPECT_EXIT(exit_during_a_write(folder), ::testing::ExitedWithCode(0), "");
  unsetenv("EXIT_TEST_FOLDER");
  ASSERT_THAT(files_in(folder / "saved"), ElementsAre("large_3.safetensors"));
  fs::verify_checkpoint(folder / "saved/large_3.safetensors");
  EXPECT_GT(std::filesystem::file_size(folder / "saved/large_3.safetensors"), 400'000'000);
  EXPECT_EQ(series_in(folder / "logs/metrics.csv")["output"], counted_to(3));
}

}  // namespace
