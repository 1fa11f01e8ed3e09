// Runs a suite on the device that --device=NAME names. The default is the CPU.
// `stand-in` is the CPU too, as stand_in_gpu.h says.

#include <torch/torch.h>

#include <cstdlib>
#include <iostream>
#include <span>
#include <string_view>

#include "firesteel/core/error.h"
#include "firesteel/devices/device.h"
#include "tests/support/stand_in_gpu.h"
#include "tests/support/support.h"

namespace {

constexpr int kSkipped = 77;

class SeedEachTest : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { torch::manual_seed(0); }
};

// In the form that scripts/skipped.awk reads.
class NameSkippedTests : public testing::EmptyTestEventListener {
  void OnTestEnd(const testing::TestInfo& test) override {
    for (int i = 0; i < test.result()->total_part_count(); ++i) {
      const testing::TestPartResult& part = test.result()->GetTestPartResult(i);
      if (!part.skipped()) continue;
      // One write, since the ranks of a launched suite share their output.
      std::cout << c10::str("skipped ", test.test_suite_name(), '.', test.name(), ": ",
                            part.message(), '\n')
                << std::flush;
    }
  }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  constexpr std::string_view flag = "--device=";
  std::string_view name = "cpu";
  for (const std::string_view argument : std::span(argv, argc)) {
    if (argument.starts_with(flag)) name = argument.substr(flag.size());
  }
  // A GPU is optional, unless `./run gpu` has seen one. Any other missing device is a failure.
  if (name.starts_with("cuda") && !torch::cuda::is_available() &&
      std::getenv("FIRESTEEL_TEST_HAS_GPU") == nullptr) {
    std::cout << "skipped: this machine has no GPU, or this LibTorch has no CUDA\n";
    return kSkipped;
  }
  if (name == "stand-in") {
    fs::testing::use_stand_in_gpu();
    name = "cpu";
  }
  try {
    fs::testing::set_device(fs::device(name));
  } catch (const std::exception& error) {
    std::cerr << fs::detail::message_of(error) << '\n';
    return 1;
  }
  testing::UnitTest::GetInstance()->listeners().Append(new SeedEachTest);
  testing::UnitTest::GetInstance()->listeners().Append(new NameSkippedTests);
  return RUN_ALL_TESTS();
}
