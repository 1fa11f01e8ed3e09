// Runs a suite on the device that --device=NAME names. The default is the CPU.

#include <torch/torch.h>

#include <iostream>
#include <span>
#include <string_view>

#include "firesteel/devices/device.h"
#include "firesteel/devices/properties.h"
#include "tests/support/support.h"

namespace {

constexpr int kSkipped = 77;

class SeedEachTest : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { torch::manual_seed(0); }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleMock(&argc, argv);
  constexpr std::string_view flag = "--device=";
  std::string_view name = "cpu";
  for (const std::string_view argument : std::span(argv, argc)) {
    if (argument.starts_with(flag)) name = argument.substr(flag.size());
  }
  if (name.starts_with("cuda") && !torch::cuda::is_available()) {
    std::cout << "skipped: this machine has no GPU, or this LibTorch has no CUDA\n";
    return kSkipped;
  }
  if (name.starts_with("xla") && !fs::devices().back().is_xla()) {
    std::cout << "skipped: the XLA plugin is not installed\n";
    return kSkipped;
  }
  fs::testing::set_device(fs::device(name));
  testing::UnitTest::GetInstance()->listeners().Append(new SeedEachTest);
  return RUN_ALL_TESTS();
}
