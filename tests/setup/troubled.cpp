// A suite in which things go wrong, for the tests of what reports them.

#include <csignal>

#include "tests/support/support.h"

namespace {

TEST(Troubled, IsSkipped) { GTEST_SKIP() << "it lacks a part: that one"; }

TEST(Troubled, Crashes) { std::raise(SIGKILL); }

TEST(Troubled, FailsAfterTheCrash) { FAIL() << "a second fault"; }

TEST(Troubled, PassesAfterTheCrash) { EXPECT_TRUE(fs::testing::device().is_cpu()); }

}  // namespace
