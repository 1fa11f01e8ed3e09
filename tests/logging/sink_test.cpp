// Sinks that are slow, fail or refuse.

#include <atomic>

#include "firesteel/logging/mlflow/client.h"
#include "tests/logging/recorder.h"

namespace {

using namespace fs::testing;
using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::Not;
using ::testing::SizeIs;

size_t values_of(const Recorder& recorder) {
  size_t values = 0;
  for (const fs::LogRecord& record : recorder.records) values += record.entries.size();
  return values;
}

struct Troubled : Recorder {
  LastSteps open(const fs::RunStart& run) override {
    if (refuses_to_open) throw fs::LogRejected("not this run");
    return Recorder::open(run);
  }
  void write(std::span<const fs::LogRecord> batch) override {
    blocked.wait(true);
    trouble();
    Recorder::write(batch);
  }
  void cancel() noexcept override { release(); }
  void release() {
    blocked = false;
    blocked.notify_all();
  }

  std::atomic<bool> blocked = false;
  bool refuses_to_open = false;
  std::function<void()> trouble = [] {};
};

class Sinks : public ::testing::Test {
 protected:
  /// Runs `steps` iterations, flushes, and returns the warnings.
  std::string train(int64_t steps, const fs::LoggerOptions& options = {}) {
    return warnings_of([&] {
      auto trainer = counting_engine();
      fs::Logger logger(trainer, options);
      logger.add(troubled);
      healthy = Recorder::of(logger);
      logger.attach(trainer, {.every = 1});
      if (release_at_the_end) trainer.on(fs::events::completed, [&] { troubled->release(); });
      EXPECT_EQ(trainer.run({.epoch_length = steps}).iteration, steps);
      flushed = logger.flush();
    });
  }

  std::shared_ptr<Troubled> troubled = std::make_shared<Troubled>();
  std::shared_ptr<Recorder> healthy;
  bool release_at_the_end = true;
  bool flushed = false;
};

TEST_F(Sinks, ABlockedOneDoesNotHoldUpTrainingAndLosesNothing) {
  troubled->blocked = true;
  EXPECT_EQ(train(200), "");
  EXPECT_THAT(troubled->points["output"], SizeIs(200));
}

TEST_F(Sinks, AFullQueueDropsItsOldestRecordsAndSaysSo) {
  troubled->blocked = true;
  EXPECT_THAT(train(500, {.queue_bytes = 10'000}),
              AllOf(HasSubstr("cannot keep up"), HasSubstr("did not get")));
  EXPECT_FALSE(flushed);
  EXPECT_LT(troubled->points["output"].size(), 100U);
  EXPECT_EQ(troubled->value("output"), 500);
}

TEST_F(Sinks, OneThatNeverReturnsIsGivenUpOn) {
  troubled->blocked = true;
  release_at_the_end = false;
  EXPECT_THAT(train(3, {.flush_timeout = 50ms}), HasSubstr("Recorder did not get"));
  EXPECT_FALSE(flushed);
}

TEST_F(Sinks, AFailedWriteIsRepeated) {
  troubled->trouble = [failures = 0]() mutable {
    if (++failures <= 2) throw std::runtime_error("the disk is away");
  };
  EXPECT_EQ(train(20),
            "firesteel: warning: Recorder failed and will try again; training goes on: the disk is "
            "away\nfiresteel: warning: Recorder works again\n");
  EXPECT_TRUE(flushed);
  EXPECT_THAT(troubled->points["output"], SizeIs(20));
  EXPECT_EQ(troubled->points, healthy->points);
}

TEST_F(Sinks, ARefusalWarnsOnceAndSparesTheOthers) {
  troubled->trouble = [] { throw fs::LogRejected("no"); };
  const std::string warnings = train(20);
  EXPECT_EQ(warnings,
            "firesteel: warning: Recorder refused what was logged, and training goes on: no\n"
            "firesteel: warning: Recorder did not get " +
                std::to_string(values_of(*healthy)) + " of the run's values and files\n");
  EXPECT_FALSE(flushed);
  EXPECT_THAT(healthy->points["output"], SizeIs(20));
}

TEST_F(Sinks, OneThatRefusesToOpenHasItsLossesCounted) {
  troubled->refuses_to_open = true;
  const std::string warnings = train(20);
  EXPECT_THAT(warnings, HasSubstr("did not get " + std::to_string(values_of(*healthy)) + " of"));
  EXPECT_FALSE(flushed);
}

TEST_F(Sinks, ARefusalOfSomeValuesCountsOnlyThose) {
  troubled->trouble = [is_first = true]() mutable {
    if (std::exchange(is_first, false)) throw fs::LogRejected("no", 1);
  };
  EXPECT_THAT(train(20), HasSubstr("did not get 1 of"));
  EXPECT_FALSE(flushed);
}

TEST(MLflowLogger, RejectsWrongOptionsWithoutRepeatingSecrets) {
  for (const char* name : {"MLFLOW_TRACKING_URI", "MLFLOW_TRACKING_USERNAME"}) unsetenv(name);
  const std::string server = "http://127.0.0.1";  // The constructor makes no request.
  const std::pair<fs::MLflowOptions, std::string> cases[] = {
      {{}, "MLFLOW_TRACKING_URI, got neither"},
      {{.tracking_uri = "postgresql://me:secret@127.0.0.1"}, "http:// or https://"},
      {{.tracking_uri = "http://"}, "no host"},
      {{.tracking_uri = server + "?token=secret"}, "'?'"},
      {{.tracking_uri = server, .token = "secret\r\nmore"}, "a token of one word"},
      {{.tracking_uri = server, .password = "secret"}, "a username"},
      {{.tracking_uri = server, .timeout = 0s}, "above 0 seconds, got 0"}};
  for (const auto& item : cases) {
    EXPECT_THAT(error_of([&] { fs::MLflowLogger{item.first}; }),
                AllOf(HasSubstr(item.second), Not(HasSubstr("secret"))));
  }
  EXPECT_EQ(fs::MLflowLogger({.tracking_uri = "https://me:s/e@cret@127.0.0.1/x/"}).name(),
            "MLflowLogger https://127.0.0.1/x");
}

TEST(MLflowLogger, KeepsTheNamesThatItMustChangeApart) {
  EXPECT_EQ(fs::detail::mlflow_key("memory/xla:0/used 損失"), "memory/xla:0/used 損失");
  EXPECT_THAT(fs::detail::mlflow_key("acc@1"), MatchesRegex("acc_1-[0-9a-f]+"));
  EXPECT_NE(fs::detail::mlflow_key("acc@1"), fs::detail::mlflow_key("acc#1"));
}

}  // namespace
