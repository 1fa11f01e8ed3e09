// The end of NCCL's connections, with back ends that only say what they are told.

#include "firesteel/distributed/transport/closing.h"

#include <future>
#include <iostream>

#include "tests/support/support.h"

namespace firesteel::testing {
namespace {

using namespace std::chrono_literals;

struct TalkingBackend : c10d::Backend {
  explicit TalkingBackend(std::function<void(const std::string&)> say)
      : Backend(0, 1), say(std::move(say)) {}

  void shutdown() override { say("shutdown"); }
  void abort() override { say("abort"); }

  std::function<void(const std::string&)> say;
};

[[noreturn]] void exit_with_groups(int status) {
  for (const int group : {1, 0, 3, 2}) {
    detail::close_at_exit(group, c10::make_intrusive<TalkingBackend>([=](const std::string& how) {
                            std::cerr << how << group << ' ';
                            TORCH_CHECK(group != 1, "a peer is gone");
                          }));
  }
  detail::close_group(2, /*is_clean=*/true);
  std::exit(status);
}

TEST(Closing, AnExitClosesEachGroupOnceInOneOrder) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(exit_with_groups(0), ::testing::ExitedWithCode(0),
              "shutdown2 shutdown3 shutdown1 shutdown0 $");
  EXPECT_EXIT(exit_with_groups(3), ::testing::ExitedWithCode(3),
              "shutdown2 abort3 abort1 abort0 $");
}

TEST(Closing, DoesNotWaitForEverForAPeer) {
  std::promise<void> peer;
  const auto blocked = c10::make_intrusive<TalkingBackend>(
      [arrival = peer.get_future().share()](const std::string& /*how*/) { arrival.wait(); });
  EXPECT_FALSE(detail::close_backends({blocked}, /*is_clean=*/true, 1ms));
  peer.set_value();
  EXPECT_TRUE(detail::close_backends({blocked}, /*is_clean=*/true, 1h));
}

}  // namespace
}  // namespace firesteel::testing
