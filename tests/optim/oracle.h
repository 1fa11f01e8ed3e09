#pragma once

#include <fstream>
#include <nlohmann/json.hpp>

#include "tests/support/support.h"

namespace firesteel::testing {

/// For tests that compare with what oracle.py computes.
class WithPython : public ::testing::Test {
 protected:
  void SetUp() override {
    if (std::string_view(FIRESTEEL_TEST_PYTHON).empty())
      GTEST_SKIP() << "there is no Python to compare with: set FIRESTEEL_PYTHON";
  }

  static void expect_as_in_python(const std::string& name, const at::Tensor& actual) {
    static const nlohmann::json expected = run_oracle();
    EXPECT_TRUE(close(actual, at::tensor(expected.at(name).get<std::vector<float>>()), 1e-4, 1e-5))
        << name;
  }

 private:
  static nlohmann::json run_oracle() {
    const TemporaryFolder folder;
    const auto command = c10::str(std::filesystem::path(FIRESTEEL_TEST_PYTHON), ' ',
                                  source_path("tests/optim/oracle.py"), ' ', folder / "expected");
    EXPECT_EQ(std::system(command.c_str()), 0);  // NOLINT(bugprone-command-processor)
    return nlohmann::json::parse(std::ifstream(folder / "expected"));
  }
};

}  // namespace firesteel::testing
