// A resumed run gets the batches that the unbroken one got.

#include "tests/checkpoint/helpers.h"
#include "tests/handlers/helpers.h"

namespace {

using namespace fs::testing;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Example = torch::data::Example<>;
using Numbers = std::vector<int64_t>;
using Path = std::filesystem::path;
namespace events = fs::events;

void save_and_stop(fs::EngineBase& engine, const Path& folder, std::optional<int64_t> stop,
                   fs::SavedObjects objects = {}) {
  fs::save_and_resume(engine, folder, {.objects = std::move(objects), .quiet = true});
  if (!stop) return;
  engine.on(events::iteration_completed.once(*stop),
            [](fs::EngineBase& self) { self.terminate(); });
}

TEST(PlaceInData, OfAFunctionOverAReplayBufferIsFoundWithOneCall) {
  const TemporaryFolder folder;
  Numbers seen;
  int64_t calls = 0;
  const auto run = [&](std::optional<int64_t> stop) {
    const auto buffer = std::make_shared<fs::ReplayBuffer>(64, 7);
    buffer->add_batch({torch::arange(50)});
    auto learner = fs::make_engine<int64_t>([&](fs::EngineBase& self, int64_t sample) {
      seen.push_back(sample);
      buffer->add({torch::tensor(100 + self.state().iteration)});
    });
    save_and_stop(learner, folder.path(), stop, {{"replay", buffer}});
    calls = 0;
    const auto sample = [&] {
      ++calls;
      return buffer->sample(1).at(0).item<int64_t>();
    };
    learner.run(sample, {.max_epochs = 2, .epoch_length = 50});
  };
  run(20);
  run(90);
  run({});
  EXPECT_LE(calls, 10 + 1);

  Numbers expected;
  fs::ReplayBuffer plain(64, 7);
  plain.add_batch({torch::arange(50)});
  for (int64_t iteration = 1; iteration <= 100; ++iteration) {
    expected.push_back(plain.sample(1).at(0).item<int64_t>());
    plain.add({torch::tensor(100 + iteration)});
  }
  EXPECT_EQ(seen, expected);
}

TEST(PlaceInData, OfALoaderThatTheEvaluatorSharesIsKept) {
  const auto make_loader = [] {
    return fs::TensorLoader(torch::arange(6), torch::arange(6), {.shuffle = true, .seed = 1});
  };
  // Of the loader's passes, the trainer has one and then the evaluator three.
  Numbers trained;
  Numbers evaluated;
  fs::TensorLoader plain = make_loader();
  for (int pass = 0; pass < 8; ++pass) {
    for (const Example& batch : plain)
      (pass % 4 == 0 ? trained : evaluated).push_back(batch.data.item<int64_t>());
  }

  for (int64_t stop = 1; stop < 12; ++stop) {
    SCOPED_TRACE(stop);
    const TemporaryFolder folder;
    std::array<Numbers, 2> seen;
    const auto reader = [](Numbers& into) {
      return fs::make_engine<Example>(
          [&into](const Example& batch) { into.push_back(batch.data.item<int64_t>()); });
    };
    for (const auto stops : {std::optional(stop), std::optional<int64_t>()}) {
      fs::TensorLoader loader = make_loader();
      auto trainer = reader(seen[0]);
      auto evaluator = reader(seen[1]);
      trainer.on(events::iteration_completed.every(2), [&] { evaluator.run(loader); });
      save_and_stop(trainer, folder.path(), stops);
      trainer.run(loader, {.max_epochs = 2});
    }
    EXPECT_THAT(seen, ElementsAre(trained, evaluated));
  }
}

TEST(PlaceInData, ThatSetDataChangedIsFoundOnceItIsSetAgain) {
  const TemporaryFolder folder;
  const Numbers easy{1, 2};
  const Numbers hard{3, 4, 5};
  Numbers seen;
  const auto run = [&](std::optional<int64_t> stop, bool sets_again) {
    auto engine = fs::make_engine<int64_t>([&](int64_t batch) { seen.push_back(batch); });
    engine.on(events::epoch_started.once(2), [&] { engine.set_data(hard); });
    if (sets_again) engine.on(events::started.after(1), [&] { engine.set_data(hard); });
    save_and_stop(engine, folder.path(), stop);
    engine.run(easy, {.max_epochs = 4});
  };
  run(3, false);
  EXPECT_THAT(error_of([&] { run({}, false); }),
              HasSubstr("call set_data in a handler of started"));
  run(6, true);
  run({}, true);
  EXPECT_THAT(seen, ElementsAre(1, 2, 3, 4, 5, 3, 4, 5));
}

}  // namespace
