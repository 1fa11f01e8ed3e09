// The bytes of the files that sinks write, and the lock on one that is being written.

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cmath>
#include <fstream>

#include "firesteel/io/durable_file.h"
#include "firesteel/logging/json_lines_logger.h"
#include "firesteel/logging/tensorboard_logger.h"
#include "tests/support/support.h"

namespace {

std::string bytes_in(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

TEST(LogFormats, AJsonLineKeepsItsKeysInOrderAndItsNumbersShort) {
  const fs::testing::TemporaryFolder folder;
  fs::JsonLinesLogger log(folder.path() / "log");
  const fs::LogRecord record{.step = 3,
                             .epoch = 1,
                             .time = 20,
                             .entries = {{"note", "</script>\"\xff\u2028é"},
                                         {"z", 1e-4},
                                         {"a", 2.0},
                                         {"nan", NAN},
                                         {"low", -INFINITY},
                                         {"table", fs::LogMatrix{1, 2, {0.1, 1e300}, {}}}},
                             .parameters = {{"seed", INT64_MAX}, {"amp", true}}};
  log.write({&record, 1});
  EXPECT_EQ(bytes_in(folder.path() / "log"),
            R"({"version":1,"step":3,"time":20,"epoch":1,)"
            R"("scalars":{"z":1e-04,"a":2,"nan":"NaN","low":"-Infinity"},)"
            "\"texts\":{\"note\":\"\\u003c/script>\\\"\uFFFD\\u2028é\"},"
            R"("matrices":{"table":{"rows":[[0.1,1e+300]],"labels":[]}},)"
            R"("parameters":{"seed":9223372036854775807,"amp":true}})"
            "\n");
}

TEST(LogFormats, AnImageOfAnyWidthIsWrittenAndOneThatLacksPixelsIsRejected) {
  const fs::testing::TemporaryFolder folder;
  fs::TensorboardLogger log(folder.path());
  log.open({.id = "run"});
  const auto write = [&](int64_t width, size_t bytes) {
    const fs::LogRecord record{
        .entries = {{"image", fs::LogImage{1, width, 1, std::vector<uint8_t>(bytes)}}}};
    log.write({&record, 1});
  };
  write(0x111111, 0x111111);
  EXPECT_THROW(write(4, 3), fs::LogRejected);
  std::string all;
  for (const auto& file : std::filesystem::directory_iterator(folder.path()))
    all += bytes_in(file.path());
  EXPECT_NE(all.find(std::string_view("IHDR\0\x11\x11\x11\0\0\0\1", 12)), std::string::npos);
}

// The lock tells later writers that the partial file is still in use, and must not be removed.
TEST(LogFormats, AForkedHelperDoesNotKeepTheLockOfADeadWritersPartialFile) {
  const fs::testing::TemporaryFolder folder;
  std::array<int, 2> line{};  // The helper says that it runs, and lives until this is closed.
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, line.data()), 0);
  char byte = 0;
  const pid_t writer = fork();
  if (writer == 0) {
    close(line[0]);
    fs::detail::DurableFile file(folder.path() / "report.html");
    file.append("a part");
    _exit(fork() == 0 && write(line[1], &byte, 1) == 1 ? int(read(line[1], &byte, 1)) : 0);
  }
  close(line[1]);
  EXPECT_EQ(read(line[0], &byte, 1), 1);
  waitpid(writer, nullptr, 0);
  const int partial =
      open(std::filesystem::directory_iterator(folder.path())->path().c_str(), O_RDONLY);
  EXPECT_EQ(flock(partial, LOCK_EX | LOCK_NB), 0);
  close(partial);
  close(line[0]);
}

}  // namespace
