#include "firesteel/checkpoint/file/checkpoint_file.h"
#include "firesteel/checkpoint/modules/module_state.h"
#include "firesteel/checkpoint/saved_objects.h"
#include "firesteel/engine/engine.h"
#include "firesteel/handlers/checkpoint/checkpoint.h"
#include "tests/support/support.h"

namespace {

using fs::testing::error_of;
using ::testing::HasSubstr;

fs::Value nested(int depth, bool in_lists) {
  fs::Value value = 7;
  for (int level = 0; level < depth; ++level) {
    fs::Value::List list;
    fs::Dict dict;
    (in_lists ? list.emplace_back() : dict["x"]) = std::move(value);
    value = in_lists ? fs::Value(std::move(list)) : fs::Value(std::move(dict));
  }
  return value;
}

TEST(DeepValue, IsCopiedAndDestroyedAtAnyDepth) {
  for (const bool in_lists : {true, false}) {
    const fs::Dict copy{{"x", nested(100'000, in_lists)}};
    const fs::Value* inner = &copy.at("x");
    for (int level = 0; level < 100'000; ++level) {
      inner = in_lists ? &inner->as<fs::Value::List>().at(0) : &inner->as<fs::Dict>().at("x");
    }
    EXPECT_EQ(inner->as<int>(), 7);
  }
}

struct DeepState {
  fs::Dict state;
  fs::Dict state_dict() const { return state; }
  void load_state_dict(const fs::Dict& saved) { state = saved; }
};

TEST(DeepValue, IsRefusedByTheLimitWhereverItIsWalked) {
  const fs::testing::TemporaryFolder folder;
  for (const bool in_lists : {true, false}) {
    fs::save_checkpoint(folder / "kept", {{"x", nested(63, in_lists)}});
    const fs::Dict deep{{"x", nested(20'000, in_lists)}};
    const auto in_a_run = [&] {
      fs::Engine<> engine([] {});
      engine.on(fs::events::completed,
                fs::Checkpoint({{"deep", std::make_shared<DeepState>(DeepState{deep})}},
                               std::make_shared<fs::DiskSaver>(folder / "run")));
      engine.run({.max_epochs = 1, .epoch_length = 1});
    };
    for (const auto& walk : std::vector<std::function<void()>>{
             [&] { fs::save_checkpoint(folder / "kept", {{"x", nested(64, in_lists)}}); },
             [&] { fs::save_checkpoint(folder / "kept", deep); },
             [&] { fs::save_checkpoint(folder / "kept", {}, deep); },
             [&] { fs::load_state_dict(torch::nn::Linear(1, 1), deep); },
             [&] { fs::detail::concat(deep); }, in_a_run}) {
      EXPECT_THAT(error_of(walk), HasSubstr("deeper than 64 levels"));
    }
    EXPECT_TRUE(fs::load_checkpoint(folder / "kept").contains("x"));
  }
}

}  // namespace
