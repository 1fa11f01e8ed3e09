#include "benchmarks/steps/peak.h"

#include <ATen/Version.h>

#include <future>
#include <vector>

namespace {

using FourFloats = float __attribute__((vector_size(16)));
using EightFloats = float __attribute__((vector_size(32)));
using SixteenFloats = float __attribute__((vector_size(64)));

// The sums are enough to hide the latency, and few enough to stay in registers.
template <class Lanes, int kSums>
__attribute__((always_inline)) inline float spin(int64_t operations, float factor) {
  constexpr int kLanes = sizeof(Lanes) / sizeof(float);
  Lanes sums[kSums];
  for (int i = 0; i < kSums; ++i) sums[i] = Lanes{} + static_cast<float>(i);
  for (int64_t done = 0; done < operations; done += 2 * kLanes * kSums) {
#pragma GCC unroll 32
    for (Lanes& sum : sums) sum = sum * factor + factor;
  }
  Lanes all{};
  for (const Lanes& sum : sums) all += sum;
  float total = 0;
  for (int i = 0; i < kLanes; ++i) total += all[i];
  return total;
}

#ifdef __x86_64__
__attribute__((target("avx512f"))) float spin_avx512(int64_t operations, float factor) {
  return spin<SixteenFloats, 24>(operations, factor);
}

__attribute__((target("avx2,fma"))) float spin_avx2(int64_t operations, float factor) {
  return spin<EightFloats, 12>(operations, factor);
}
#endif

float spin_widest(int64_t operations, float factor) {
#ifdef __x86_64__
  if (at::get_cpu_capability() == "AVX512") return spin_avx512(operations, factor);
  if (at::get_cpu_capability() == "AVX2") return spin_avx2(operations, factor);
  return spin<FourFloats, 14>(operations, factor);
#else
  return spin<FourFloats, 24>(operations, factor);
#endif
}

}  // namespace

double multiply_and_add(int64_t billions, int threads) {
  std::vector<std::future<float>> results(threads);
  for (auto& result : results) {
    result = std::async(std::launch::async, spin_widest, billions * 1'000'000'000, 0.5F);
  }
  double total = 0;
  for (auto& result : results) total += result.get();
  return total;
}
