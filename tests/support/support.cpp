#include "tests/support/support.h"

#include <cstdlib>

#include "firesteel/core/error.h"

namespace firesteel::testing {
namespace {

c10::Device& current_device() {
  static c10::Device current(c10::kCPU);
  return current;
}

}  // namespace

c10::Device device() { return current_device(); }

void set_device(c10::Device device) { current_device() = device; }

::testing::AssertionResult close(const at::Tensor& actual, const at::Tensor& expected, double rtol,
                                 double atol) {
  if (!actual.defined() || !expected.defined()) {
    return ::testing::AssertionResult(actual.defined() == expected.defined())
           << "only one of the tensors is defined";
  }
  const at::Tensor got = actual.detach().cpu();
  const at::Tensor want = expected.detach().cpu();
  if (got.sizes() == want.sizes() && got.scalar_type() == want.scalar_type() &&
      (got.is_floating_point() || got.is_complex() ? at::allclose(got, want, rtol, atol, true)
                                                   : got.equal(want))) {
    return ::testing::AssertionSuccess();
  }
  const auto show = [](const at::Tensor& tensor) {
    return detail::concat(tensor.scalar_type(), tensor.sizes(), "\n",
                          tensor.flatten().slice(0, 0, 24).unsqueeze(0));
  };
  return ::testing::AssertionFailure() << "got " << show(got) << "\nexpected " << show(want);
}

std::string error_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const std::exception& error) {
    return detail::message_of(error);
  }
  return "(nothing was thrown)";
}

std::filesystem::path source_path(const std::filesystem::path& relative) {
  return FIRESTEEL_SOURCE_DIR / relative;
}

TemporaryFolder::TemporaryFolder() {
  std::string name = std::filesystem::temp_directory_path() / "firesteel-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) detail::fail("TemporaryFolder", "cannot create ", name);
  path_ = name;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace firesteel::testing
