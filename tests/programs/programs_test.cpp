// Draws whole training programs, and checks each against a plain loop, against itself when it is
// stopped and resumed, and on ranks or an accelerator against one process on the CPU.
// FIRESTEEL_PROGRAM=SEED runs one of them, and FIRESTEEL_PROGRAM=FIRST-LAST a range.

#include <cstdlib>

#include "tests/distributed/helpers.h"
#include "tests/programs/hard_programs.h"
#include "tests/programs/plain_loop.h"
#include "tests/programs/process.h"

namespace firesteel::testing {
namespace {

Target target() {
  return ranks() > 1 ? Target::ranks : device().is_cpu() ? Target::cpu : Target::accelerator;
}

Outcome run(const Program& program, const std::vector<Mishap>& mishaps) {
  const SharedFolder folder;
  return run_with_firesteel(program, mishaps, device(), folder.path());
}

Outcome run_alone_on_cpu(const Program& program) {
  const dist::LocalScope alone;
  const TemporaryFolder folder;
  return run_with_firesteel(program, {}, at::kCPU, folder.path());
}

// A rank's running average is of its own batches.
Numbers without_running_loss(Numbers values) {
  std::erase_if(values, [](const auto& entry) { return entry.first.ends_with("running"); });
  return values;
}

std::string faults_of(const Program& program, const Numbers& plain) {
  std::string faults;
  const auto compare = [&](const char* what, const Numbers& actual, const Numbers& expected,
                           double rounding) {
    const std::string found = differences(actual, expected, rounding);
    if (!found.empty()) faults += c10::str(what, ":\n", found);
  };
  // Only rank 0 writes checkpoints, even when it is alone.
  const Outcome on_cpu = rank() == 0 ? run_alone_on_cpu(program) : Outcome{plain};
  compare("against the plain loop", on_cpu.values, plain, program.rounding());

  const Outcome resumed = run(program, program.mishaps);
  if (target() == Target::accelerator) {
    compare("against the CPU", resumed.values, on_cpu.values, program.rounding());
    compare("against the CPU's logs", resumed.logs, on_cpu.logs, program.rounding());
    return faults;
  }
  const Outcome unbroken = target() == Target::cpu ? on_cpu : run(program, {});
  compare("against the unbroken run", resumed.values, unbroken.values, 0);
  compare("against the unbroken run's logs", resumed.logs, unbroken.logs, 0);
  compare("against the unbroken run's files", resumed.files, unbroken.files, 0);
  if (target() == Target::ranks) {
    compare("against one process", without_running_loss(unbroken.values),
            without_running_loss(on_cpu.values), program.rounding());
  }
  return faults;
}

// Returns false, having checked nothing, for a program that rounding could turn.
bool check(const Program& program) {
  const PlainResult plain = run_plain_loop(program);
  if (!plain.is_decisive) return false;
  std::string faults;
  try {
    faults = faults_of(program, plain.values);
  } catch (const std::exception& error) {
    // The other ranks would wait for this one.
    if (ranks() > 1) throw std::runtime_error(c10::str(program, '\n', error.what()));
    faults = "it threw: " + detail::message_of(error);
  }
  EXPECT_TRUE(faults.empty()) << program << '\n' << faults;
  return true;
}

void check_programs(uint64_t count) {
  uint64_t first = 1;
  uint64_t last = count;
  if (const char* chosen = std::getenv("FIRESTEEL_PROGRAM")) {
    const std::string text = chosen;
    first = std::stoull(text);
    last = std::stoull(text.substr(text.find('-') + 1));
  }
  for (uint64_t seed = first; seed <= last; ++seed) {
    uint32_t attempt = 0;
    while (!check(draw_program(seed, attempt, target()))) ++attempt;
  }
}

TEST(Programs, AgreeWithAPlainLoopAndWithThemselves) {
  check_programs(target() == Target::cpu ? 200 : target() == Target::ranks ? 30 : 4);
}

TEST(Programs, InWhichFeaturesRarelyMeetAgreeToo) {
  if (target() == Target::accelerator) GTEST_SKIP() << "they are about the host's work, and ranks";
  for (const Program& program : hard_programs()) EXPECT_TRUE(check(program)) << program;
}

TEST(SlowPrograms, AgreeWithAPlainLoopAndWithThemselves) {
  check_programs(target() == Target::cpu ? 10'000 : target() == Target::ranks ? 500 : 100);
}

}  // namespace
}  // namespace firesteel::testing
