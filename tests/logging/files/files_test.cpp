// The files that a logger leaves. test_files.py reads them with other programs.

#include <fstream>
#include <nlohmann/json.hpp>

#include "firesteel/devices/device.h"
#include "firesteel/logging/csv_logger.h"
#include "firesteel/logging/html_report.h"
#include "firesteel/logging/progress/line_logger.h"
#include "firesteel/logging/timeline/timeline.h"
#include "tests/logging/recorder.h"

namespace {

using namespace fs::testing;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::SizeIs;

std::string content_of(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

/// "step=value" for each row of that name.
std::string csv_points(const std::filesystem::path& path, const std::string& name) {
  std::ifstream file(path);
  std::string points;
  for (std::string row; std::getline(file, row);) {
    if (row.find(',' + name + ',') == std::string::npos) continue;
    points += row.substr(0, row.find(',')) + '=' + row.substr(row.rfind(',') + 1) + ' ';
  }
  return points;
}

class Files : public ::testing::Test {
 protected:
  /// Two epochs of three iterations, from `saved` if there is any.
  void train(double offset, const fs::EventSet& save_on = {}) {
    auto trainer = counting_engine(offset);
    fs::Logger logger(trainer, {.folder = folder.path()});
    logger.attach(trainer, {.every = 1});
    trainer.on(fs::events::started,
               [&](auto& e) { saved.empty() ? void() : e.load_state_dict(saved); });
    trainer.on(fs::events::epoch_completed, [&] { logger.log("score", offset); });
    trainer.on(save_on,
               [&](auto& e) { e.defer([&](auto& later) { saved = later.state_dict(); }); });
    trainer.run({.max_epochs = 2, .epoch_length = 3});
  }

  TemporaryFolder folder;
  const std::filesystem::path csv = folder / "metrics.csv";
  fs::Dict saved;
};

TEST_F(Files, AResumeReplacesTheStepsAfterItsCheckpoint) {
  train(0, fs::events::iteration_completed.once(2));
  train(10);
  EXPECT_EQ(csv_points(csv, "output"), "1=1 2=2 3=13 4=14 5=15 6=16 ");
}

TEST_F(Files, AnEpochEndThatRunsAgainIsNotLoggedTwice) {
  train(0, fs::events::iteration_completed.once(3));
  train(10);
  EXPECT_EQ(csv_points(csv, "output"), "1=1 2=2 3=3 4=14 5=15 6=16 ");
  EXPECT_EQ(csv_points(csv, "score"), "3=0 6=10 ");
}

TEST_F(Files, ANewRunSetsTheOldLogsAside) {
  train(0);
  const std::string old = content_of(csv);
  train(10);
  EXPECT_EQ(content_of(folder / "metrics.csv.old1"), old);
  EXPECT_EQ(csv_points(csv, "score"), "3=10 6=10 ");
}

TEST_F(Files, AResumeKeepsAFileThatIsNotItsOwn) {
  train(0, fs::events::iteration_completed.once(5));
  std::ofstream(csv) << "my;own\n9;9\n";
  train(10);
  EXPECT_EQ(content_of(folder / "metrics.csv.old1"), "my;own\n9;9\n");
  // Before it come the rows that were still queued at the save.
  EXPECT_THAT(csv_points(csv, "output"), ::testing::EndsWith("6=16 "));
}

TEST_F(Files, AFolderThatCannotBeWrittenIsRefusedBeforeTheFirstStep) {
  std::ofstream(folder / "taken") << "a file";
  auto trainer = counting_engine();
  fs::Logger logger(trainer);
  logger.add(fs::CsvLogger(folder / "taken/metrics.csv")).attach(trainer, {.every = 1});
  EXPECT_THAT(error_of([&] { trainer.run({.epoch_length = 2}); }),
              ContainsRegex("cannot write in .*taken"));
  EXPECT_EQ(trainer.state().iteration, 0);
  std::filesystem::remove(folder / "taken");
  trainer.run({.epoch_length = 2});
  EXPECT_EQ(csv_points(folder / "taken/metrics.csv", "output"), "1=1 2=2 ");
}

TEST_F(Files, AReportRefusesWhatIsNoLogAndNeverReplacesOne) {
  const auto error = [&](const std::string& run, const std::string& page = "out.html") {
    return error_of([&] { fs::write_report({folder / run}, folder / page); });
  };
  std::ofstream(folder / "notes.txt") << "hello\n";
  std::ofstream(folder / "new.jsonl") << "{\"version\":2}\n";
  EXPECT_THAT(error("missing"), HasSubstr("there is no"));
  EXPECT_THAT(error(""), HasSubstr("has none of them"));
  EXPECT_THAT(error("notes.txt"), HasSubstr("it is neither"));
  EXPECT_THAT(error("new.jsonl"), HasSubstr("needs a newer Firesteel"));
  EXPECT_THAT(error("", "metrics.csv"), HasSubstr("ends with .html"));
  EXPECT_FALSE(std::filesystem::exists(folder / "out.html"));
}

TEST(LineLogger, PrintsALineForEachRecord) {
  auto trainer = counting_engine();
  fs::Logger logger(trainer);
  logger.add(fs::LineLogger());
  trainer.on(fs::events::epoch_completed,
             [&] { logger.log("a", fs::Dict{{"b", 0.5}, {"c", "x\ny"}}); });
  EXPECT_EQ(warnings_of([&] { trainer.run({.epoch_length = 2}); }),
            "epoch 1  step 2  a/b 0.5000  a/c x?y\n");
}

std::map<std::string, std::vector<nlohmann::json>> spans_in(const std::filesystem::path& path) {
  const auto trace = nlohmann::json::parse(content_of(path));
  std::map<std::string, std::vector<nlohmann::json>> spans;
  for (const auto& event : trace.at("traceEvents")) {
    if (event.at("ph") == "X") spans[event.at("name")].push_back(event);
  }
  return spans;
}

bool encloses(const nlohmann::json& outer, const nlohmann::json& inner) {
  const auto end = [](const auto& span) { return double(span.at("ts")) + double(span.at("dur")); };
  return outer.at("ts") <= inner.at("ts") && end(inner) <= end(outer);
}

TEST_F(Files, ATimelineNestsPhasesHandlersAndXlasWork) {
  auto trainer = fs::make_engine<int>([](int&) { return at::ones({17}).to(device()).erf(); });
  auto evaluator = counting_engine();
  const fs::Timeline timeline(folder / "new/timeline.json");
  timeline.attach(trainer);
  timeline.attach(evaluator, "evaluator");
  trainer.on(fs::events::epoch_completed, [&] { evaluator.run({.epoch_length = 1}); },
             {"a \"test\""});
  trainer.run(std::vector{1, 2});
  auto spans = spans_in(folder / "new/timeline.json");
  ASSERT_THAT(spans["step"], SizeIs(3));
  ASSERT_THAT(spans["a \"test\""], SizeIs(1));
  ASSERT_THAT(spans["epoch 1"], SizeIs(2));
  EXPECT_EQ(spans["data"].at(1)["args"]["iteration"], 2);
  EXPECT_EQ(spans["a \"test\""][0]["cat"], "trainer,epoch_completed");
  EXPECT_TRUE(encloses(spans["a \"test\""][0], spans["step"][2]));
  EXPECT_TRUE(encloses(spans["epoch 1"][0], spans["a \"test\""][0]));
  if (!device().is_xla()) return;
  EXPECT_TRUE(encloses(spans["launch"].at(0), spans["XLA compile"].at(0)));
  EXPECT_THAT(spans["XLA execute"], SizeIs(2));
}

TEST_F(Files, ATimelineIsBoundedAndSurvivesAFailedRun) {
  auto trainer = counting_engine();
  fs::Timeline(folder / "timeline.json", {.max_spans = 10}).attach(trainer);
  trainer.on(fs::events::iteration_completed.once(50), [] { throw std::runtime_error("broken"); });
  EXPECT_THAT(
      warnings_of([&] { EXPECT_THROW(trainer.run({.epoch_length = 99}), fs::EngineError); }),
      HasSubstr("keeps only the first 10 spans"));
  size_t count = 0;
  for (const auto& [name, spans] : spans_in(folder / "timeline.json")) count += spans.size();
  EXPECT_EQ(count, 10U);
}

}  // namespace
