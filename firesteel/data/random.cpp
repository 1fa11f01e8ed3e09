#include "firesteel/data/random.h"

#include <ATen/CPUGeneratorImpl.h>

#include <mutex>
#include <numeric>

#include "firesteel/core/error.h"

namespace firesteel {

Random::Random(uint64_t seed, std::initializer_list<int64_t> keys) : state_(seed) {
  for (const int64_t key : keys) {
    state_ = bits() ^ static_cast<uint64_t>(key);
    state_ = bits();
  }
}

uint64_t Random::bits() {
  uint64_t z = state_ += 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

int64_t Random::below(int64_t bound) {
  if (bound < 1) detail::fail("Random::below", "expected a bound of at least 1, got ", bound);
  const auto range = static_cast<uint64_t>(bound);
  while (true) {
    const uint64_t draw = bits();
    const uint64_t value = draw % range;
    // A draw from the last, incomplete block of `range` values would favor the small ones.
    if (draw - value <= -range) return static_cast<int64_t>(value);
  }
}

double Random::uniform(double low, double high) {
  return low + (high - low) * (static_cast<double>(bits() >> 11) * 0x1p-53);
}

std::vector<int64_t> Random::permutation(int64_t size) {
  if (size < 0) detail::fail("Random::permutation", "expected a size of at least 0, got ", size);
  std::vector<int64_t> order(size);
  std::iota(order.begin(), order.end(), 0);
  for (int64_t i = size - 1; i > 0; --i) std::swap(order[i], order[below(i + 1)]);
  return order;
}

at::Generator Random::generator() { return at::detail::createCPUGenerator(bits()); }

uint64_t detail::draw_seed() {
  at::Generator generator = at::detail::getDefaultCPUGenerator();
  const std::scoped_lock lock(generator.mutex());
  return generator.get<at::CPUGeneratorImpl>()->random64();
}

}  // namespace firesteel
