#include "firesteel/data/replay_buffer.h"

#include <thread>

#include "tests/support/support.h"

namespace {

using fs::testing::close;
using fs::testing::error_of;
using ::testing::HasSubstr;

torch::Tensor held_by(fs::ReplayBuffer& buffer) {
  return std::get<0>(torch::unique_dim(buffer.sample(500)[0], 0));
}

TEST(ReplayBuffer, KeepsCopiesOfTheLastItems) {
  fs::ReplayBuffer buffer(4);
  const auto item = torch::tensor(0).to(fs::testing::device());
  buffer.add({item});
  item.fill_(99);
  buffer.add_batch({torch::arange(1, 3)});
  EXPECT_TRUE(close(held_by(buffer), torch::arange(3)));
  buffer.add_batch({torch::arange(3, 6)});
  EXPECT_TRUE(close(held_by(buffer), torch::arange(2, 6)));
  buffer.add_batch({torch::arange(6, 17)});
  EXPECT_TRUE(close(held_by(buffer), torch::arange(13, 17)));
  EXPECT_EQ(buffer.size(), 4);
  EXPECT_EQ(buffer.added(), 17);
}

TEST(ReplayBuffer, GoesOnFromItsStateAsIfUnbroken) {
  for (const int64_t before : {0, 3, 7}) {
    fs::ReplayBuffer first(5, 1);
    fs::ReplayBuffer second(5, 2);
    for (int64_t i = 0; i < before; ++i) first.add({torch::tensor(i)});
    if (before > 0) first.sample(3);
    const fs::Dict state = first.state_dict();
    first.add({torch::tensor(100)});
    second.load_state_dict(state);
    second.add({torch::tensor(100)});
    EXPECT_TRUE(close(second.sample(50)[0], first.sample(50)[0])) << before;
  }
}

TEST(ReplayBuffer, NeverShowsHalfAnItemWhileThreadsAdd) {
  fs::ReplayBuffer buffer(16);
  std::vector<std::jthread> actors;
  actors.reserve(3);
  for (int64_t actor = 0; actor < 3; ++actor) {
    actors.emplace_back([&buffer, actor] {
      const c10::InferenceMode inference(actor == 0);
      for (int64_t i = 0; i < 300; ++i) {
        buffer.add({torch::full({64}, actor * 1000 + i), torch::full({64}, actor * 1000 + i)});
      }
    });
  }
  while (buffer.size() == 0) std::this_thread::yield();
  for (int i = 0; i < 100; ++i) {
    const auto batch = buffer.sample(8);
    ASSERT_TRUE(batch[0].equal(batch[1]));
    const auto saved = buffer.state_dict().get<std::vector<torch::Tensor>>("items");
    ASSERT_TRUE(saved[0].equal(saved[1]));
  }
  actors.clear();
  EXPECT_EQ(buffer.added(), 900);
}

TEST(ReplayBuffer, RefusesWhatDoesNotFit) {
  fs::ReplayBuffer buffer(2);
  EXPECT_THAT(error_of([&] { buffer.sample(1); }), HasSubstr("empty"));
  buffer.add({torch::ones({2})});
  EXPECT_THAT(error_of([&] { buffer.add({torch::ones({3})}); }),
              HasSubstr("(Float [2]), got (Float [3])"));
  EXPECT_THAT(error_of([&] { buffer.load_state_dict(fs::ReplayBuffer(3).state_dict()); }),
              HasSubstr("the capacity was 3"));
  EXPECT_EQ(buffer.size(), 1);
}

}  // namespace
