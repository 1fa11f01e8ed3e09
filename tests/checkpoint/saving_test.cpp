#include <c10/util/ScopeExit.h>
#include <fcntl.h>
#include <sys/file.h>

#include <cmath>
#include <future>

#include "firesteel/checkpoint/file/checkpoint_file.h"
#include "firesteel/checkpoint/modules/weights.h"
#include "firesteel/engine/engine.h"
#include "firesteel/handlers/checkpoint/checkpoint.h"
#include "firesteel/handlers/checkpoint/resume.h"
#include "tests/checkpoint/helpers.h"

namespace {

using fs::detail::FileOperation;
using fs::testing::bytes_in;
using fs::testing::error_of;
using fs::testing::FileFaults;
using fs::testing::files_in;
using fs::testing::stderr_of;
using fs::testing::TemporaryFolder;
using fs::testing::write_bytes;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

// An engine whose step adds 1 to a tensor, which therefore tells when it was saved.
struct Counter {
  at::Tensor count = torch::zeros({}, fs::testing::device());
  fs::Engine<> engine{[this] { count.add_(1); }};

  void run(int64_t iterations) { engine.run({.max_iters = iterations, .epoch_length = 1000}); }
  int value() const { return count.item<int>(); }
  fs::SavedObjects objects() const { return {{"count", count}}; }

  // It saves only when a run ends.
  fs::ResumeHandle resume_in(const std::filesystem::path& folder, fs::WriteOptions write = {}) {
    return fs::save_and_resume(
        engine, folder,
        {.on = {}, .n_saved = 1, .objects = objects(), .write = write, .quiet = true});
  }
};

// Where a new run in `folder` starts. It also checks that the state is that of this iteration.
int64_t resume_point(const std::filesystem::path& folder) {
  Counter counter;
  const auto handle = counter.resume_in(folder);
  counter.engine.start({.max_iters = 1000, .epoch_length = 1000});
  EXPECT_EQ(counter.value(), handle.resumed_from_iteration());
  return handle.resumed_from_iteration();
}

std::vector<std::string> kept_after(const std::vector<double>& scores,
                                    fs::CheckpointOptions options,
                                    const TemporaryFolder& folder = {}) {
  if (!options.score_name.empty()) options.goal = fs::Goal::maximize;
  Counter counter;
  counter.engine.on(fs::events::iteration_completed, [&](fs::EngineBase& engine) {
    engine.state().metrics["val/acc"] = scores[engine.state().iteration - 1];
  });
  counter.engine.on(fs::events::iteration_completed,
                    fs::ModelCheckpoint(counter.objects(), folder.path(), std::move(options),
                                        {.require_empty = false}));
  counter.run(std::ssize(scores));
  std::vector<std::string> names = files_in(folder.path());
  for (std::string& name : names) name.erase(name.rfind(".safetensors"));
  return names;
}

TEST(Checkpoint, KeepsTheLastOrTheBestUnderIgnitesNames) {
  const std::vector scores{0.5, 0.9, 0.1, 0.9};
  const auto step = [](const fs::EngineBase& engine) { return engine.state().iteration * 10; };
  EXPECT_THAT(kept_after(scores, {}), ElementsAre("count_4"));
  EXPECT_THAT(kept_after(scores, {.filename_prefix = "run", .n_saved = 2}),
              ElementsAre("run_count_3", "run_count_4"));
  EXPECT_EQ(kept_after(scores, {.n_saved = std::nullopt}).size(), 4U);
  EXPECT_THAT(kept_after(scores, {.score_name = "val/acc", .n_saved = 2}),
              ElementsAre("count_val_acc=0.9000", "count_val_acc=0.9000_2"));
  EXPECT_THAT(kept_after(scores, {.score_name = "val/acc", .global_step_transform = step}),
              ElementsAre("count_20_val_acc=0.9000"));
  EXPECT_THAT(kept_after(scores, {.score_name = "val/acc",
                                  .filename_pattern = "{global_step}-{name}.{ext}",
                                  .greater_or_equal = true}),
              ElementsAre("4-count"));
  EXPECT_THAT(
      kept_after(scores, {.score_function = fs::Checkpoint::get_default_score_fn("val/acc", -1)}),
      ElementsAre("count_-0.1000"));
}

TEST(Checkpoint, ANanScoreIsNeverTheBest) {
  EXPECT_THAT(stderr_of([] {
                EXPECT_THAT(kept_after({NAN, 0.9, 0.95}, {.score_name = "val/acc"}),
                            ElementsAre("count_val_acc=0.9500"));
              }),
              HasSubstr("the score is NaN"));
}

TEST(Checkpoint, TheBestOfAnEarlierRunStillCounts) {
  const TemporaryFolder folder;
  kept_after({0.8}, {.score_name = "val/acc"}, folder);
  EXPECT_THAT(kept_after({0.7}, {.score_name = "val/acc"}, folder),
              ElementsAre("count_val_acc=0.8000"));
  EXPECT_THAT(kept_after({0.9}, {.score_name = "val/acc"}, folder),
              ElementsAre("count_val_acc=0.9000"));
  EXPECT_THAT(error_of([&] { fs::DiskSaver(folder.path()); }), HasSubstr(".require_empty = false"));
}

TEST(Checkpoint, NeverRemovesOrReplacesAFileOfSomeoneElse) {
  const TemporaryFolder folder;
  kept_after({0}, {}, folder);
  std::filesystem::copy(folder / "count_1.safetensors", folder / "count_0.safetensors");
  write_bytes(folder / "count_2.safetensors", "mine");
  fs::save_safetensors(folder / "count_9.safetensors", {{"w", torch::ones({1})}});
  EXPECT_THAT(stderr_of([&] { kept_after({0, 0, 0}, {}, folder); }),
              HasSubstr("count_2.safetensors.kept"));
  EXPECT_THAT(files_in(folder.path()),
              ElementsAre("count_0.safetensors", "count_2.safetensors.kept", "count_3.safetensors",
                          "count_9.safetensors"));
  EXPECT_EQ(bytes_in(folder / "count_2.safetensors.kept"), "mine");
}

TEST(Checkpoint, LoadsBackAllOrSomeOfItsObjects) {
  const TemporaryFolder folder;
  torch::nn::Linear model(2, 2);
  torch::optim::SGD optimizer(model->parameters(), 0.5);
  at::Generator generator = at::detail::createCPUGenerator(3);
  const fs::ModelCheckpoint checkpoint(
      {{"model", model}, {"optimizer", optimizer}, {"noise", generator}}, folder.path());
  checkpoint.save(7);
  const auto saved = fs::testing::numbers_of(model);
  const auto noise = torch::rand({2}, generator);
  model->reset_parameters();
  optimizer.param_groups()[0].options().set_lr(9);
  checkpoint.reload_objects();
  EXPECT_TRUE(fs::testing::numbers_of(model).equal(saved));
  EXPECT_TRUE(torch::rand({2}, generator).equal(noise));
  EXPECT_EQ(optimizer.param_groups()[0].options().get_lr(), 0.5);

  const auto path = *checkpoint.last_checkpoint();
  EXPECT_EQ(path.filename(), "checkpoint_7.safetensors");
  torch::nn::Linear other(2, 2);
  fs::Checkpoint::load_objects({{"model", other}}, path);
  EXPECT_TRUE(fs::testing::numbers_of(other).equal(saved));
  EXPECT_TRUE(fs::load_weights(path).get<at::Tensor>("bias").equal(model->bias));
  EXPECT_THAT(error_of([&] { fs::Checkpoint::load_objects({{"critic", other}}, path); }),
              HasSubstr("holds no 'critic'"));
}

TEST(Checkpoint, SavesAnEngineOnlyWhenAllHandlersOfTheEventHaveRun) {
  const TemporaryFolder folder;
  Counter saved;
  Counter loaded;
  fs::track(saved.engine, saved.objects());
  fs::track(loaded.engine, loaded.objects());
  saved.engine.on(fs::events::iteration_completed,
                  fs::ModelCheckpoint({{"trainer", saved.engine}}, folder.path()));
  saved.engine.on(fs::events::iteration_completed, [&] { saved.count.add_(10); });
  saved.run(2);
  const auto next_draw = torch::rand({1});
  fs::Checkpoint::load_objects({{"trainer", loaded.engine}}, folder / "trainer_2.safetensors");
  torch::rand({5});
  loaded.run(3);
  EXPECT_EQ(loaded.value(), 23);
  EXPECT_TRUE(torch::rand({1}).equal(next_draw));
}

TEST(Checkpoint, RefusesBadOptions) {
  const TemporaryFolder folder;
  const Counter counter;
  const auto refusal = [&](const fs::SavedObjects& objects, const fs::CheckpointOptions& options) {
    return error_of([&] { fs::ModelCheckpoint(objects, folder.path(), options); });
  };
  EXPECT_THAT(refusal({}, {}), HasSubstr("got none"));
  EXPECT_THAT(refusal({{"a", counter.count}, {"a", counter.count}}, {}),
              HasSubstr("a name of its own"));
  EXPECT_THAT(refusal({{"a", at::Tensor()}}, {}), HasSubstr("an empty one"));
  EXPECT_THAT(refusal(counter.objects(), {.n_saved = 0}), HasSubstr("n_saved"));
  EXPECT_THAT(refusal(counter.objects(), {.filename_pattern = "{step}.{ext}"}),
              HasSubstr("got '{step}"));
  EXPECT_THAT(refusal(counter.objects(), {.filename_prefix = "../up"}), HasSubstr("no '/'"));
  EXPECT_THAT(error_of([&] { fs::DiskSaver(folder / "new", {.create_dir = false}); }),
              HasSubstr("create_dir"));
}

struct GatedSaver : fs::CheckpointSaver {
  void save(const std::string& name, const fs::Dict& state, const fs::Dict& /*info*/) override {
    gate.wait();
    log.push_back(fs::detail::concat(name, '=', state.get<fs::Dict>("count").at("value")));
  }
  void remove(const std::string& name) override { log.push_back("remove " + name); }

  std::promise<void> open;
  std::shared_future<void> gate = open.get_future();
  std::vector<std::string> log;
};

TEST(Saving, TrainingGoesOnDuringAWriteAndTheRunWaitsForIt) {
  const auto saver = std::make_shared<GatedSaver>();
  Counter counter;
  counter.engine.on(fs::events::iteration_completed.once({1, 6}),
                    fs::Checkpoint(counter.objects(), saver));
  counter.engine.on(fs::events::iteration_completed.once(5), [&] { saver->open.set_value(); });
  counter.run(6);
  EXPECT_THAT(saver->log, ElementsAre("count_1.safetensors=1", "count_6.safetensors=6",
                                      "remove count_1.safetensors"));
}

struct HoldingSaver : fs::CheckpointSaver {
  void save(const std::string& /*name*/, const fs::Dict& state, const fs::Dict& /*info*/) override {
    const auto& count = state.get<fs::Dict>("count").get<at::Tensor>("value");
    addresses.push_back(count.data_ptr());
    if (addresses.size() == 2) held = count.view({1});
  }
  void remove(const std::string& /*name*/) override {}

  std::vector<void*> addresses;
  at::Tensor held;
};

TEST(Saving, ReusesTheLastCopysMemoryUnlessASaverHoldsIt) {
  const auto saver = std::make_shared<HoldingSaver>();
  Counter counter;
  counter.engine.on(fs::events::iteration_completed, fs::Checkpoint(counter.objects(), saver));
  counter.run(3);
  EXPECT_EQ(saver->addresses[0], saver->addresses[1]);
  EXPECT_EQ(saver->held.item<int>(), 2);
}

TEST(Saving, WritesSyncsRenamesSyncsTheFolderAndOnlyThenRemoves) {
  const TemporaryFolder folder;
  Counter counter;
  counter.resume_in(folder.path());
  counter.run(1);
  std::vector<FileOperation> operations;
  const FileFaults record([&](FileOperation operation, const auto& /*path*/) {
    if (operations.empty() || operations.back() != operation) operations.push_back(operation);
    return 0;
  });
  counter.run(2);
  using enum FileOperation;
  EXPECT_THAT(operations, ElementsAre(create, write, sync, close, rename, sync_folder, remove));
}

TEST(Saving, AKillAtAnyPointOfASaveLeavesTheOldOrTheNew) {
  const TemporaryFolder folder;
  const TemporaryFolder crashes;
  Counter counter;
  counter.resume_in(folder.path());
  counter.run(1);
  std::vector<std::filesystem::path> remains;
  {
    const FileFaults copy_what_a_kill_leaves([&](auto /*operation*/, const auto& /*path*/) {
      std::filesystem::copy(folder.path(),
                            remains.emplace_back(crashes / std::to_string(remains.size())));
      return 0;
    });
    counter.run(2);
  }
  std::vector<int64_t> points;
  for (const auto& remain : remains) {
    points.push_back(resume_point(remain));
    EXPECT_THAT(files_in(remain), testing::Each(testing::StartsWith("checkpoint_")));
  }
  EXPECT_TRUE(std::ranges::is_sorted(points));
  EXPECT_EQ(points.front(), 1);
  EXPECT_EQ(points.back(), 2);
}

TEST(Saving, AFaultAtEachFileOperationIsReportedAndLosesNothing) {
  for (const bool background : {true, false}) {
    for (int failing = 0;; ++failing) {
      SCOPED_TRACE(failing);
      const TemporaryFolder folder;
      Counter counter;
      counter.resume_in(folder.path(), {.background = background});
      counter.run(1);
      std::optional<FileOperation> failed;
      std::string error;
      const std::string warnings = stderr_of([&] {
        const FileFaults fault([&, seen = 0](FileOperation operation, const auto&) mutable {
          return seen++ == failing ? (failed = operation, ENOSPC) : 0;
        });
        error = error_of([&] { counter.run(2); });
      });
      if (!failed) break;
      if (failed == FileOperation::remove) {
        EXPECT_THAT(warnings, HasSubstr("checkpoint_1.safetensors stays"));
      } else {
        EXPECT_THAT(error, AllOf(HasSubstr("the disk is full"),
                                 HasSubstr("checkpoint_1.safetensors is kept")));
      }
      EXPECT_NO_THROW(fs::verify_checkpoint(folder / "checkpoint_1.safetensors"));
      EXPECT_EQ(resume_point(folder.path()), failed > FileOperation::rename ? 2 : 1);
    }
  }
}

TEST(Saving, AFailedWriteEndsTheRunOrWarnsAsAsked) {
  const TemporaryFolder folder;
  const FileFaults full([](FileOperation operation, const auto&) {
    return operation == FileOperation::write ? ENOSPC : 0;
  });
  for (const bool stop : {true, false}) {
    Counter counter;
    counter.engine.on(fs::events::iteration_completed.once(1),
                      fs::ModelCheckpoint(counter.objects(), folder.path(),
                                          {.write = {.stop_on_failure = stop}}));
    std::string error;
    EXPECT_THAT(stderr_of([&] { error = error_of([&] { counter.run(3); }); }),
                HasSubstr("the disk is full"));
    EXPECT_THAT(error,
                HasSubstr(stop ? "count_1.safetensors was not saved" : "nothing was thrown"));
    EXPECT_THAT(files_in(folder.path()), testing::IsEmpty());
  }
}

TEST(Saving, TwoRunsInOneFolderAreRefused) {
  const TemporaryFolder folder;
  Counter first;
  Counter second;
  {
    // As any release locks it.
    const int lock = open((folder / ".firesteel-lock").c_str(), O_RDWR | O_CREAT, 0600);
    const auto unlock = c10::make_scope_exit([lock] { ::close(lock); });
    ASSERT_EQ(flock(lock, LOCK_EX), 0);
    EXPECT_THAT(error_of([&] { first.resume_in(folder.path()); }),
                HasSubstr("another run is using"));
  }
  first.resume_in(folder.path());
  EXPECT_THAT(error_of([&] { second.resume_in(folder / "."); }), HasSubstr("another run is using"));
  first.engine.on(fs::events::completed, fs::ModelCheckpoint(first.objects(), folder.path()));
  first.run(2);
  EXPECT_THAT(files_in(folder.path()),
              ElementsAre("checkpoint_2.safetensors", "count_2.safetensors"));
  EXPECT_EQ(resume_point(folder.path()), 2);
}

TEST(Saving, ADamagedCheckpointIsPassedOverWithAWarning) {
  const std::vector<std::function<void(std::string&)>> damages{
      [](std::string& bytes) { bytes.resize(bytes.size() / 2); },
      [](std::string& bytes) { bytes.clear(); }, [](std::string& bytes) { bytes.back() ^= 1; }};
  for (const auto& damage : damages) {
    const TemporaryFolder folder;
    const auto spoil = [&](const char* name) {
      std::string bytes = bytes_in(folder / name);
      damage(bytes);
      write_bytes(folder / name, bytes);
    };
    Counter counter;
    fs::save_and_resume(
        counter.engine, folder.path(),
        {.on = fs::events::iteration_completed.every(100), .objects = counter.objects()});
    counter.run(200);
    spoil("checkpoint_200.safetensors");
    EXPECT_THAT(stderr_of([&] { EXPECT_EQ(resume_point(folder.path()), 100); }),
                HasSubstr("checkpoint_200.safetensors"));
    spoil("checkpoint_100.safetensors");
    stderr_of([&] {
      EXPECT_THAT(error_of([&] { resume_point(folder.path()); }), HasSubstr("can be read"));
    });
  }
}

TEST(Saving, ARunDoesNotGoBackBehindANewerFormat) {
  const TemporaryFolder folder;
  Counter counter;
  counter.resume_in(folder.path());
  counter.run(1);
  fs::save_safetensors(folder / "checkpoint_2.safetensors", {},
                       {{"firesteel.format", std::to_string(fs::kCheckpointFormat + 1)}});
  EXPECT_THAT(error_of([&] { resume_point(folder.path()); }), HasSubstr("needs a newer Firesteel"));
}

// The memory is faulted in by a thread, which a save may find in the middle of its work.
TEST(Saving, MemoryThatWasMadeReadyHoldsTheFirstSave) {
  const TemporaryFolder folder;
  torch::nn::Linear model(1024, 1024);
  model->to(fs::testing::device());
  torch::optim::Adam optimizer(model->parameters());
  fs::Engine<> engine([&] {
    model->weight.square().sum().backward();
    optimizer.step();
  });
  const fs::SavedObjects objects{{"model", model}, {"optimizer", optimizer}};
  const fs::ModelCheckpoint checkpoint(objects, folder / "plain");
  const auto resume = fs::save_and_resume(engine, folder / "run", {.objects = objects});
  engine.on(fs::events::completed, checkpoint);
  engine.run({.epoch_length = 2});

  const at::Tensor trained = fs::testing::numbers_of(model);
  for (const auto& path : {checkpoint.last_checkpoint(), resume.last_checkpoint()}) {
    torch::nn::Linear loaded(1024, 1024);
    fs::Checkpoint::load_objects({{"model", loaded}}, path.value());
    EXPECT_TRUE(fs::testing::numbers_of(loaded).equal(trained));
  }
}

TEST(Saving, ATimeTriggerSavesOnceItsPeriodHasPassed) {
  using namespace std::chrono_literals;
  const TemporaryFolder folder;
  Counter counter;
  const auto trigger = fs::events::iteration_completed.every(1ms).after(1) |
                       fs::events::iteration_completed.every(1h);
  counter.engine.on(fs::events::iteration_started, [] { std::this_thread::sleep_for(2ms); });
  fs::save_and_resume(counter.engine, folder.path(),
                      {.on = trigger, .n_saved = std::nullopt, .objects = counter.objects()});
  counter.run(3);
  EXPECT_THAT(files_in(folder.path()),
              ElementsAre("checkpoint_2.safetensors", "checkpoint_3.safetensors"));
}

}  // namespace
