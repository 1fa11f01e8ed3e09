#include "firesteel/checkpoint/freeze.h"
#include "firesteel/checkpoint/modules/transient_buffers.h"
#include "firesteel/checkpoint/modules/weights.h"
#include "firesteel/devices/device.h"
#include "firesteel/handlers/checkpoint/checkpoint.h"
#include "firesteel/handlers/checkpoint/resume.h"
#include "firesteel/handlers/ema.h"
#include "firesteel/train/trainer.h"
#include "tests/checkpoint/helpers.h"

namespace {

using fs::testing::error_of;
using fs::testing::files_in;
using fs::testing::numbers_of;
using fs::testing::stderr_of;
using fs::testing::TemporaryFolder;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::SizeIs;
using Path = std::filesystem::path;

constexpr int64_t kBaseWidth = 600;
constexpr uintmax_t kBaseBytes = kBaseWidth * kBaseWidth * 4;

// A frozen layer of 1.4 MB, with a tied name, under a small head. `calls` is not a weight.
struct Adapted : torch::nn::Module, fs::TransientBuffers {
  explicit Adapted(uint64_t seed = 0) {
    torch::manual_seed(seed);
    base = register_module("base", torch::nn::Linear(kBaseWidth, kBaseWidth));
    head = register_module("head", torch::nn::Linear(kBaseWidth, 1));
    fs::freeze(base);
    register_parameter("tied", base->weight, /*requires_grad=*/false);
    calls = register_buffer("calls", torch::zeros({}));
    transient_buffers = {"calls"};
    to(fs::testing::device());
  }

  at::Tensor forward(const at::Tensor& x) { return head(base(x)) + calls.add_(0.125); }

  torch::nn::Linear base{nullptr}, head{nullptr};
  at::Tensor calls;
};

struct AdaptedRun {
  explicit AdaptedRun(const Path& folder, uint64_t seed = 0)
      : model(std::make_shared<Adapted>(seed)), ema(model, std::make_shared<Adapted>(), {0.25}) {
    ema.attach(trainer);
    fs::save_and_resume(trainer, folder, {.quiet = true});
  }

  void run(int64_t epochs) {
    const auto x = torch::linspace(-1, 1, 2 * kBaseWidth).view({2, kBaseWidth});
    trainer.run(std::vector<torch::data::Example<>>(2, {x, torch::ones({2, 1})}),
                {.max_epochs = epochs});
  }

  at::Tensor numbers() const {
    return at::cat({numbers_of(model), numbers_of(ema.ema_model()),
                    ema.ema_model()->calls.cpu().view(1).to(at::kDouble)});
  }

  std::shared_ptr<Adapted> model;
  fs::EMAHandler<std::shared_ptr<Adapted>> ema;
  torch::optim::Adam optimizer{model->head->parameters(), 0.01};
  decltype(fs::create_supervised_trainer(model, optimizer, torch::nn::MSELoss())) trainer =
      fs::create_supervised_trainer(model, optimizer, torch::nn::MSELoss());
};

bool is_split(const Path& checkpoint) {
  return std::filesystem::file_size(checkpoint) < kBaseBytes / 10;
}

Path only_frozen_file(const Path& folder) {
  const auto names = files_in(folder / "frozen");
  EXPECT_THAT(names, SizeIs(1));
  return folder / "frozen" / names.at(0);
}

void flip_last_byte(const Path& file) {
  std::string bytes = fs::testing::bytes_in(file);
  bytes.back() ^= 1;
  fs::testing::write_bytes(file, bytes);
}

Path saved(const fs::Checkpoint& checkpoint, int64_t step) {
  checkpoint.save(step);
  return checkpoint.checkpoints().back();
}

bool holds(const Path& checkpoint, const std::shared_ptr<Adapted>& model) {
  const auto other = std::make_shared<Adapted>(99);
  fs::load_state_dict(other, fs::load_weights(checkpoint));
  return numbers_of(other).equal(numbers_of(model));
}

TEST(Frozen, IsStoredOnceForARunItsAverageAndItsBestModelAndAMovedFolderResumes) {
  const TemporaryFolder folder;
  AdaptedRun unbroken(folder / "unbroken/checkpoints");
  unbroken.run(3);
  {
    AdaptedRun first(folder / "run/checkpoints");
    const fs::ModelCheckpoint best({{"model", first.ema.ema_model()}}, folder / "run/best");
    first.trainer.on(fs::events::epoch_completed, best);
    first.run(2);
    EXPECT_TRUE(is_split(best.checkpoints().at(0)));
    EXPECT_TRUE(holds(best.checkpoints().at(0), first.ema.ema_model()));
  }
  for (const auto& stored : fs::list_checkpoints(folder / "run/checkpoints"))
    EXPECT_TRUE(is_split(folder / "run/checkpoints" / stored.name));
  EXPECT_TRUE(std::filesystem::equivalent(only_frozen_file(folder / "run/checkpoints"),
                                          only_frozen_file(folder / "run/best")));
  std::filesystem::rename(folder / "run/checkpoints", folder / "moved");
  std::filesystem::remove_all(folder / "run");

  AdaptedRun second(folder / "moved", /*seed=*/7);  // Its own frozen weights are others.
  second.run(3);
  EXPECT_TRUE(second.numbers().equal(unbroken.numbers()));
  EXPECT_EQ(second.model->calls.item<double>(), 6 * 0.125);
  EXPECT_TRUE(is_split(folder / "moved/checkpoint_6.safetensors"));
  only_frozen_file(folder / "moved");
}

TEST(Frozen, NoChangeIsMissedAndOnlyWhatIsNeededStays) {
  const TemporaryFolder folder;
  const auto model = std::make_shared<Adapted>();
  const at::Tensor& weight = model->base->weight;
  const fs::ModelCheckpoint checkpoint({{"model", model}}, folder.path());
  std::vector<std::function<void()>> changes{
      [&] { weight.add_(1); },
      [&] { weight.data()[5][7].add_(1); },
      [&] { weight.set_data(weight * 2); },
      [&] { weight.set_data(weight.t()); },
      [&] { fs::load_state_dict(model, fs::state_dict(Adapted(3))); },
      [&] {
        fs::unfreeze(model->base);
        weight.data().neg_();
        fs::freeze(model->base);
      }};
  if (weight.is_cpu()) changes.emplace_back([memory = &weight] { *memory->data_ptr<float>() = 9; });
  int64_t step = 0;
  for (const auto& change : changes) {
    saved(checkpoint, ++step);
    change();
    EXPECT_TRUE(holds(saved(checkpoint, ++step), model)) << step;
    const Path settled = saved(checkpoint, ++step);
    EXPECT_TRUE(is_split(settled) && holds(settled, model)) << step;
    only_frozen_file(folder.path());
  }
  fs::unfreeze(model);
  saved(checkpoint, 100);
  EXPECT_THAT(files_in(folder.path()), ElementsAre("model_100.safetensors"));
}

TEST(Frozen, StaysForAnotherSeriesForACopyAndForAFileThatCannotBeRead) {
  for (const std::string keeper : {"series", "copy", "unreadable"}) {
    const TemporaryFolder folder;
    const auto model = std::make_shared<Adapted>();
    const fs::ModelCheckpoint last({{"model", model}}, folder.path());
    const fs::ModelCheckpoint best({{"best", model}}, folder.path());
    const Path first = saved(last, 1);
    const Path frozen = only_frozen_file(folder.path());
    Path kept = folder / (keeper == "copy" ? "mine.bak" : "newer.safetensors");
    if (keeper == "series") kept = saved(best, 1);
    if (keeper == "copy") std::filesystem::copy(first, kept);
    if (keeper == "unreadable") fs::testing::write_bytes(kept, "cut short");
    fs::save_safetensors(folder / "plain.safetensors", fs::state_dict(model->head));
    fs::testing::write_bytes(folder / "frozen/notes.txt", "the user's");
    fs::unfreeze(model);
    saved(last, 2);
    EXPECT_TRUE(std::filesystem::exists(frozen)) << keeper;
    std::filesystem::remove(kept);
    saved(last, 3);
    EXPECT_THAT(files_in(folder / "frozen"), ElementsAre("notes.txt")) << keeper;
  }
}

TEST(Frozen, AMissingOrDamagedFileIsNamedAndTheNextSaveMendsIt) {
  const TemporaryFolder folder;
  const auto model = std::make_shared<Adapted>();
  const fs::ModelCheckpoint checkpoint({{"model", model}}, folder / "run", {.n_saved = 9});
  const Path first = saved(checkpoint, 1);
  const Path frozen = only_frozen_file(folder / "run");
  const std::string name = "frozen/" + frozen.filename().string();

  std::filesystem::copy(first, folder / "alone.safetensors");
  EXPECT_THAT(error_of([&] { fs::load_weights(folder / "alone.safetensors"); }),
              AllOf(HasSubstr(name + ", which is missing"), HasSubstr("checkpoint pack")));
  const auto tensors = fs::inspect_weights(folder / "alone.safetensors").tensors;
  EXPECT_EQ(std::ranges::count(tensors, name, &fs::CheckpointSummary::Tensor::file), 2);
  std::string edited = fs::testing::bytes_in(first);
  edited[edited.find(name) + name.find('.') - 1] ^= 1;
  fs::testing::write_bytes(folder / "alone.safetensors", edited);
  EXPECT_THAT(error_of([&] { fs::inspect_checkpoint(folder / "alone.safetensors"); }),
              HasSubstr("the checksum of its header is wrong"));
  std::filesystem::create_symlink(first, folder / "link.safetensors");
  EXPECT_TRUE(holds(folder / "link.safetensors", model));

  flip_last_byte(frozen);
  EXPECT_THAT(error_of([&] { fs::verify_checkpoint(first); }),
              AllOf(HasSubstr(name), HasSubstr("checksum")));
  EXPECT_THROW(fs::load_checkpoint(first), fs::FileError);
  EXPECT_THAT(stderr_of([&] { saved(checkpoint, 2); }), HasSubstr(name));
  EXPECT_TRUE(holds(first, model));
  std::filesystem::remove_all(folder / "run/frozen");
  EXPECT_TRUE(holds(saved(checkpoint, 3), model) && holds(first, model));
}

TEST(Frozen, ARunIsNotStartedAnewWithoutItsFrozenWeights) {
  const TemporaryFolder folder;
  AdaptedRun(folder.path()).run(1);
  const Path frozen = only_frozen_file(folder.path());
  std::filesystem::rename(frozen, folder / "away");
  EXPECT_THAT(error_of([&] { AdaptedRun(folder.path()).run(2); }),
              HasSubstr(frozen.filename().string()));
  EXPECT_THAT(files_in(folder.path()), ElementsAre("away", "checkpoint_2.safetensors", "frozen"));
}

TEST(Frozen, AFailureOfEveryOperationFromAnyOneOnLeavesACheckpointThatLoads) {
  for (int first_to_fail = 0, operations = 1; first_to_fail <= operations; ++first_to_fail) {
    const TemporaryFolder folder;
    const auto model = std::make_shared<Adapted>();
    const auto save_anew = [&](int64_t step) {
      saved(fs::ModelCheckpoint({{"model", model}}, folder.path(), {}, {.require_empty = false}),
            step);
    };
    save_anew(1);
    model->base->weight.add_(1);
    operations = 0;
    {
      const fs::testing::FileFaults faults([&](auto /*operation*/, const Path& /*path*/) {
        return operations++ < first_to_fail ? 0 : EIO;
      });
      stderr_of([&] { error_of([&] { save_anew(2); }); });
    }
    const auto stored = fs::list_checkpoints(folder.path());
    ASSERT_FALSE(stored.empty());
    for (const auto& one : stored) fs::verify_checkpoint(folder / one.name);
    save_anew(3);
    EXPECT_TRUE(holds(folder / "model_3.safetensors", model));
    only_frozen_file(folder.path());
  }
}

TEST(Frozen, StaysInTheFileWhereLittleIsGainedOrTheUserAsks) {
  struct OwnSaver : fs::DiskSaver {
    using DiskSaver::DiskSaver;
  };
  const TemporaryFolder folder;
  const auto model = std::make_shared<Adapted>();
  const auto is_whole = [&](const fs::Checkpoint& checkpoint) {
    saved(checkpoint, 1);
    return fs::inspect_checkpoint(saved(checkpoint, 2)).format == 2;
  };
  EXPECT_TRUE(is_whole({{{"model", model}}, std::make_shared<OwnSaver>(folder / "own")}));
  EXPECT_TRUE(is_whole(fs::ModelCheckpoint({{"model", model}}, folder / "asked",
                                           {.write = {.share_frozen = false}})));
  EXPECT_TRUE(is_whole(fs::ModelCheckpoint({{"model", model->base}}, folder / "all frozen")));
  const torch::nn::Sequential small(torch::nn::Linear(100, 100), torch::nn::Linear(100, 1));
  fs::freeze(small->ptr(0));
  EXPECT_TRUE(is_whole(fs::ModelCheckpoint({{"model", small}}, folder / "small")));
  model->register_parameter("large", torch::randn({2, kBaseWidth, kBaseWidth}));
  EXPECT_TRUE(is_whole(fs::ModelCheckpoint({{"model", model}}, folder / "the lesser part")));
}

TEST(Frozen, ATargetNetworkThatChangesIsNeverLeftOut) {
  const TemporaryFolder folder;
  const auto model = std::make_shared<Adapted>();
  const auto target = std::make_shared<Adapted>();
  fs::unfreeze(model);
  fs::freeze(target);
  const fs::ModelCheckpoint checkpoint({{"model", model}, {"target", target}}, folder.path());
  for (int64_t step = 1; step <= 2; ++step) {
    target->base->weight.data().mul_(0.5);
    saved(checkpoint, step);
    EXPECT_THAT(files_in(folder.path()), SizeIs(1));
  }
}

TEST(Frozen, ANewNanIsStillRefused) {
  const TemporaryFolder folder;
  const auto model = std::make_shared<Adapted>();
  const fs::ModelCheckpoint checkpoint({{"model", model}}, folder.path());
  model->base->weight[0][0].fill_(NAN);
  EXPECT_THAT(stderr_of([&] { checkpoint.save(1), checkpoint.wait(); }), HasSubstr("base.weight"));
  EXPECT_THAT(files_in(folder.path()), SizeIs(0));
}

TEST(Frozen, TiesAreKeptAndEqualTensorsAreNotTied) {
  const TemporaryFolder folder;
  const auto model = std::make_shared<Adapted>();
  model->register_parameter("equal", model->base->weight.clone(), /*requires_grad=*/false);
  const fs::Dict weights =
      fs::load_weights(saved(fs::ModelCheckpoint({{"model", model}}, folder.path()), 1));
  EXPECT_LT(std::filesystem::file_size(only_frozen_file(folder.path())), kBaseBytes * 3 / 2);
  weights.get<at::Tensor>("base.weight").zero_();
  EXPECT_FALSE(weights.get<at::Tensor>("tied").any().item<bool>());
  EXPECT_TRUE(weights.get<at::Tensor>("equal").equal(model->base->weight.cpu()));
}

TEST(Frozen, IsNotReadFromXlaAgainIfNothingWroteToIt) {
  if (!fs::testing::device().is_xla()) GTEST_SKIP() << "only XLA knows of every write";
  const TemporaryFolder folder;
  const fs::ModelCheckpoint checkpoint({{"model", std::make_shared<Adapted>()}}, folder.path());
  saved(checkpoint, 1);
  const auto before = fs::xla_report().transfers_to_host;
  saved(checkpoint, 2);
  EXPECT_EQ(fs::xla_report().transfers_to_host - before, 2);  // The head's weight and bias.
}

TEST(TransientBuffers, AreNotInFilesOfWeightsAndNeedNotBe) {
  const TemporaryFolder folder;
  const auto model = std::make_shared<Adapted>();
  const auto outer = std::make_shared<torch::nn::Module>();
  outer->register_module("inner", model);
  EXPECT_FALSE(fs::state_dict(outer).contains("inner.calls"));
  const fs::ModelCheckpoint weights({{"model", model}}, folder / "weights");
  for (const auto& tensor : fs::inspect_weights(saved(weights, 1)).tensors)
    EXPECT_NE(tensor.name, "calls");
  const fs::ModelCheckpoint all({{"model", model}, {"other", torch::ones({})}}, folder / "all");
  EXPECT_FALSE(fs::load_weights(saved(all, 1)).contains("calls"));

  model->calls.fill_(3);
  weights.reload_objects();
  fs::Dict state = fs::state_dict(Adapted());
  EXPECT_TRUE(fs::load_state_dict(model, state).ok());
  EXPECT_EQ(model->calls.item<double>(), 3);
  state["calls"] = torch::full({}, 5.0);
  EXPECT_TRUE(fs::load_state_dict(model, state).ok());
  EXPECT_EQ(model->calls.item<double>(), 5);
  all.reload_objects();
  EXPECT_EQ(model->calls.item<double>(), 0);
}

}  // namespace
