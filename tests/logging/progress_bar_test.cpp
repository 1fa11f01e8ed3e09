#include "firesteel/logging/progress/progress_bar.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <regex>

#include "firesteel/core/supervised_output.h"
#include "firesteel/core/text.h"
#include "firesteel/devices/activity.h"
#include "firesteel/engine/engine.h"
#include "firesteel/io/number_text.h"
#include "tests/support/support.h"

namespace {

using namespace std::chrono_literals;
using ::testing::Contains;
using ::testing::ContainsRegex;
using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

/// A pseudo-terminal of some width, or a pipe.
class Screen {
 public:
  explicit Screen(std::optional<unsigned short> columns = std::nullopt) {
    setenv("TERM", "xterm", 1);
    if (columns) {
      ends_[0] = posix_openpt(O_RDWR | O_NOCTTY);
      EXPECT_EQ(grantpt(ends_[0]) | unlockpt(ends_[0]), 0);
      ends_[1] = open(ptsname(ends_[0]), O_WRONLY | O_NOCTTY);
      const winsize size{.ws_row = 24, .ws_col = *columns};
      EXPECT_EQ(ioctl(ends_[1], TIOCSWINSZ, &size), 0);
    } else {
      EXPECT_EQ(pipe(ends_), 0);
    }
  }
  ~Screen() { close(ends_[0]); }

  int descriptor() const { return ends_[1]; }

  /// Closes the screen and returns all that was written to it.
  std::string text() {
    close(ends_[1]);
    std::string all;
    char buffer[4096];
    for (ssize_t n = 0; (n = read(ends_[0], buffer, sizeof buffer)) > 0;) all.append(buffer, n);
    return all;
  }

 private:
  int ends_[2]{};
};

auto halving_engine() {
  return fs::make_engine([](fs::EngineBase& engine, fs::Nothing&) {
    const at::Tensor loss = at::tensor(1.0 / double(1 << engine.state().iteration), at::kFloat);
    return fs::SupervisedOutput{.loss = loss.to(fs::testing::device())};
  });
}

std::vector<std::string> drawn_lines(const std::string& text) {
  const std::string bare = std::regex_replace(text, std::regex("\x1b\\[[0-9]*[mK]"), "");
  const std::regex ends("[\r\n]+");
  return {std::sregex_token_iterator(bare.begin(), bare.end(), ends, -1), {}};
}

TEST(ProgressBar, ShowsEpochRateTimeLeftAndMetrics) {
  Screen screen(100);
  auto engine = halving_engine();
  engine.on(fs::events::iteration_completed, [](auto& e) { e.state().metrics["hidden"] = 1; });
  fs::ProgressBar({.metrics = {"loss"}, .refresh = 0s, .descriptor = screen.descriptor()})
      .attach(engine);
  engine.run({.max_epochs = 2, .epoch_length = 2});
  const auto lines = drawn_lines(screen.text());
  EXPECT_THAT(
      lines,
      Contains(ContainsRegex("^epoch 2/2  .+  1/2  [0-9.]+ (it/s|s/it)  0:0. left  loss 0.1250$")));
  EXPECT_THAT(lines, Contains("epoch      time      it/s      loss").Times(1));
  EXPECT_THAT(lines, Contains(ContainsRegex("^    1      0:0. .* 0.2500$")));
  EXPECT_THAT(lines, Contains(ContainsRegex("^    2      0:0. .* 0.0625$")));
  EXPECT_THAT(lines, Each(Not(HasSubstr("hidden"))));
}

TEST(ProgressBar, NeverWrapsInANarrowWindow) {
  for (const unsigned short columns : {16, 24, 40, 61}) {
    Screen screen(columns);
    auto engine = halving_engine();
    fs::ProgressBar({.description = "訓練 run", .refresh = 0s, .descriptor = screen.descriptor()})
        .attach(engine);
    engine.run({.epoch_length = 3});
    const auto lines = drawn_lines(screen.text());
    for (const std::string& line : lines) EXPECT_LT(fs::detail::columns_of(line), columns) << line;
    EXPECT_THAT(lines, Contains(HasSubstr("2/3")));
    EXPECT_THAT(lines, Contains(HasSubstr("0.1250")));
  }
}

TEST(ProgressBar, ObeysNoColor) {
  for (const bool no_color : {false, true}) {
    setenv("NO_COLOR", no_color ? "1" : "", 1);
    Screen screen(80);
    auto engine = halving_engine();
    fs::ProgressBar({.descriptor = screen.descriptor()}).attach(engine);
    engine.run({.epoch_length = 1});
    EXPECT_NE(std::regex_search(screen.text(), std::regex("\x1b\\[[0-9]+m")), no_color);
  }
  unsetenv("NO_COLOR");
}

TEST(ProgressBar, DrawsBlocksOnlyIfTheCLibraryHasTheLocaleAsUtf8) {
  const auto draws_blocks = [](const char* locale) {
    setenv("LC_ALL", locale, 1);
    Screen screen(100);
    auto engine = halving_engine();
    fs::ProgressBar({.refresh = 0s, .descriptor = screen.descriptor()}).attach(engine);
    engine.run({.epoch_length = 2});
    unsetenv("LC_ALL");
    return screen.text().find("█") != std::string::npos;
  };
  EXPECT_FALSE(draws_blocks("C"));
  EXPECT_FALSE(draws_blocks("no_SUCH.UTF-8"));
  EXPECT_TRUE(draws_blocks("C.UTF-8"));
  EXPECT_TRUE(draws_blocks("C.utf-8"));
}

TEST(ProgressBar, PrintsPlainLinesToAPipe) {
  Screen screen;
  auto engine = halving_engine();
  engine.on(fs::events::started, [](auto& e) { e.state().metrics["a\x1b[2J\r"] = NAN; });
  const fs::ProgressBar bar({.line_interval = 0s, .descriptor = screen.descriptor()});
  bar.attach(engine);
  engine.run({.epoch_length = 2});
  bar.log_message("done");
  const std::string text = screen.text();
  EXPECT_EQ(text.find_first_of("\x1b\r"), std::string::npos);
  EXPECT_THAT(text, ContainsRegex("epoch 1/1  1/2 .* loss 0.5000  a\\?\\[2J\\? NaN\n"));
  EXPECT_TRUE(text.ends_with("\ndone\n"));
}

TEST(ProgressBar, CountsUnsizedDataAndLearnsItsLength) {
  Screen screen;
  auto engine = fs::make_engine<int>([](int& batch) { return batch; });
  fs::ProgressBar({.line_interval = 0s, .descriptor = screen.descriptor()}).attach(engine);
  int next = 0;
  engine.run([&] { return ++next % 4 != 0 ? std::optional(next) : std::nullopt; },
             {.max_epochs = 2});
  const auto lines = drawn_lines(screen.text());
  EXPECT_THAT(lines, Contains(ContainsRegex("^epoch 1/2  2 it .* 0:0.  output 2$")));
  EXPECT_THAT(lines, Contains(ContainsRegex("^epoch 2/2  2/3 .* left  output 6$")));
}

TEST(ProgressBar, PutsANestedEvaluatorInTheTrainersTable) {
  Screen screen(100);
  auto trainer = halving_engine();
  auto evaluator = fs::make_engine([] {});
  evaluator.on(fs::events::epoch_completed, [](auto& e) { e.state().metrics["accuracy"] = 0.75; });
  fs::ProgressBar({.descriptor = screen.descriptor()}).attach(trainer);
  fs::ProgressBar({.description = "test", .descriptor = screen.descriptor()}).attach(evaluator);
  trainer.on(fs::events::epoch_completed | fs::events::iteration_completed.once(1),
             [&] { evaluator.run({.epoch_length = 5}); });
  trainer.run({.max_epochs = 2, .epoch_length = 2});
  const auto lines = drawn_lines(screen.text());
  EXPECT_THAT(lines, Contains(ContainsRegex("^test .* 0/5$")));
  EXPECT_THAT(lines, Contains("test  accuracy 0.7500").Times(1));
  EXPECT_THAT(lines, Contains(HasSubstr("it/s      loss  test/accuracy")).Times(1));
  EXPECT_THAT(lines, Contains(ContainsRegex("^    2 .* 0.0625         0.7500$")));
}

TEST(ProgressBar, SaysWhenXlaIsCompiling) {
  for (const auto columns : {std::optional<unsigned short>(30), std::optional<unsigned short>()}) {
    Screen screen(columns);
    auto engine = fs::make_engine(
        [] { const fs::detail::DeviceActivityScope scope(fs::detail::DeviceActivity::compile); });
    fs::ProgressBar({.descriptor = screen.descriptor()}).attach(engine);
    engine.run({.epoch_length = 3});
    EXPECT_THAT(drawn_lines(screen.text()),
                Contains(HasSubstr("XLA is compiling")).Times(columns ? 3 : 1));
  }
}

TEST(ProgressBar, GivesItsLineToAWarning) {
  Screen screen(80);
  const int standard_error = dup(STDERR_FILENO);
  dup2(screen.descriptor(), STDERR_FILENO);
  {
    auto engine = fs::make_engine([] { fs::detail::warn("careful"); });
    fs::ProgressBar().attach(engine);
    engine.run({.epoch_length = 1});
  }
  dup2(standard_error, STDERR_FILENO);
  close(standard_error);
  EXPECT_THAT(screen.text(), HasSubstr("0/1\x1b[K\r\x1b[Kfiresteel: warning: careful"));
}

TEST(ProgressBar, FormatsNumbersAndTimes) {
  EXPECT_EQ(fs::detail::short_number(0.123456), "0.1235");
  EXPECT_EQ(fs::detail::short_number(123.456), "123.5");
  EXPECT_EQ(fs::detail::short_number(65536), "65536");
  EXPECT_EQ(fs::detail::short_number(-2.5e-5), "-2.50e-05");
  EXPECT_EQ(fs::detail::short_number(-INFINITY), "-Infinity");
  EXPECT_EQ(fs::detail::clock_time(59.6), "1:00");
  EXPECT_EQ(fs::detail::clock_time(3 * 3600 + 5 * 60), "3:05:00");
}

}  // namespace
