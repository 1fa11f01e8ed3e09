// Stands for NVIDIA's libcuda.so.1. The file `driver` in FIRESTEEL_TEST_ROOT holds the status of
// cuInit, the driver's version of CUDA, and the major and minor capability of each GPU.

#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>
#include <vector>

namespace {

constexpr int kInvalidValue = 1;
constexpr int kCapabilityMajor = 75;

std::vector<int> numbers() {
  const char* const root = std::getenv("FIRESTEEL_TEST_ROOT");
  std::ifstream file(std::string(root == nullptr ? "" : root) + "/driver");
  return {std::istream_iterator<int>(file), std::istream_iterator<int>()};
}

int give(int* result, int value) {
  *result = value;
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned /*flags*/) { return numbers().at(0); }
int cuDriverGetVersion(int* version) { return give(version, numbers().at(1)); }
int cuDeviceGetCount(int* count) { return give(count, static_cast<int>(numbers().size() / 2) - 1); }
int cuDeviceGet(int* gpu, int index) { return give(gpu, index + 1); }

int cuDeviceGetAttribute(int* value, int attribute, int gpu) {
  const int part = attribute - kCapabilityMajor;
  return part == 0 || part == 1 ? give(value, numbers().at(2 * gpu + part)) : kInvalidValue;
}

int cuDeviceGetName(char* name, int size, int gpu) {
  return std::snprintf(name, size, "Fake GPU %d", gpu - 1) > 0 ? 0 : kInvalidValue;
}

int cuDeviceTotalMem_v2(size_t* bytes, int /*gpu*/) {
  *bytes = 84942979072;  // An H100's.
  return 0;
}

int cuGetErrorString(int /*status*/, const char** text) {
  *text = "a fake error";
  return 0;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
