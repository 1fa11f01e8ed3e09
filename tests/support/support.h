#pragma once

#include <ATen/ATen.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <functional>
#include <string>

namespace firesteel {}
namespace fs = firesteel;

namespace firesteel::testing {

/// The device that this run of the suite is for.
c10::Device device();
void set_device(c10::Device device);

/// Succeeds if the tensors agree in shape, type and value. NaN equals NaN, and the devices may
/// differ.
::testing::AssertionResult close(const at::Tensor& actual, const at::Tensor& expected,
                                 double rtol = 1e-5, double atol = 1e-6);

/// The message of what `action` throws, or "(nothing was thrown)".
std::string error_of(const std::function<void()>& action);

/// A path in the checkout.
std::filesystem::path source_path(const std::filesystem::path& relative);

/// A new, empty folder that is removed with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

}  // namespace firesteel::testing
