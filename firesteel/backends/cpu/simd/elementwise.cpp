#include "firesteel/backends/cpu/simd/simd.h"

namespace FIRESTEEL_SIMD {
namespace {

FIRESTEEL_INLINE inline Vec sigmoid(Vec x) {
  const Vec small = exp(-1 * abs(x));
  return select(x < 0, small, broadcast(1)) / (1 + small);
}

struct Normal {
  Vec below;
  Vec density;
};

// Formula 7.1.26 of Abramowitz and Stegun, which LibTorch's vectorized erf is too.
FIRESTEEL_INLINE inline Normal standard_normal(Vec x) {
  const Vec bell = exp(x * x * -0.5F);
  const Vec t = 1 / (abs(x) * (0.3275911F * 0.7071067812F) + 1);
  Vec series = t * (1.061405429F / 2) - 1.453152027F / 2;
  series = series * t + 1.421413741F / 2;
  series = series * t - 0.284496736F / 2;
  series = series * t + 0.254829592F / 2;
  const Vec tail = series * t * bell;
  return {select(x < 0, tail, 1 - tail), bell * 0.3989422804F};
}

// (1 + tanh(u)) / 2 is sigmoid(2 u).
constexpr float kGeluLinear = 2 * 0.7978845608F;
constexpr float kGeluCubic = kGeluLinear * 0.044715F;

FIRESTEEL_INLINE inline Vec gelu_share(Vec x) {
  return sigmoid(x * (x * x * kGeluCubic + kGeluLinear));
}

template <class F>
void apply(const Elementwise& task, int64_t cycles, F formula) {
  const int shares = shares_for_pass(task.size, cycles);
  for_each_share(shares, [&](int share) {
    const auto [begin, end] = part_of(task.size, share, shares, kLanes);
    const float* const a = task.a;
    const float* const b = task.b;
    float* const out = task.out;
    const Vec scalar = broadcast(task.scalar);
    for_each_vector(begin, end, [&](auto at) FIRESTEEL_INLINE {
      at.store(out, formula(at.load(a), b != nullptr ? at.load(b) : scalar));
    });
  });
}

}  // namespace

void map(const Elementwise& task) {
  constexpr int64_t kCheap = 4;
  constexpr int64_t kDear = 16;
  switch (task.formula) {
    case Formula::add:
      return apply(task, kCheap, [factor = task.factor](Vec a, Vec b) { return a + factor * b; });
    case Formula::multiply:
      return apply(task, kCheap, [](Vec a, Vec b) { return a * b; });
    case Formula::divide:
      return apply(task, kCheap, [](Vec a, Vec b) { return a / b; });
    case Formula::relu:
      return apply(task, kCheap, [](Vec x, Vec) { return relu(x); });
    case Formula::gelu:
      return apply(task, kDear, [](Vec x, Vec) { return x * standard_normal(x).below; });
    case Formula::gelu_tanh:
      return apply(task, kDear, [](Vec x, Vec) { return x * gelu_share(x); });
    case Formula::sigmoid:
      return apply(task, kDear, [](Vec x, Vec) { return sigmoid(x); });
    case Formula::silu:
      return apply(task, kDear, [](Vec x, Vec) { return x * sigmoid(x); });
    case Formula::relu_backward:
      return apply(task, kCheap, [](Vec gradient, Vec x) { return gated(gradient, x); });
    case Formula::gelu_backward:
      return apply(task, kDear, [](Vec gradient, Vec x) {
        const Normal normal = standard_normal(x);
        return gradient * (normal.below + x * normal.density);
      });
    case Formula::gelu_tanh_backward:
      return apply(task, kDear, [](Vec gradient, Vec x) {
        const Vec s = gelu_share(x);
        return gradient * (s + x * s * (1 - s) * (x * x * (3 * kGeluCubic) + kGeluLinear));
      });
    case Formula::sigmoid_backward:
      return apply(task, kCheap, [](Vec gradient, Vec y) { return gradient * (1 - y) * y; });
    case Formula::silu_backward:
      return apply(task, kDear, [](Vec gradient, Vec x) {
        const Vec s = sigmoid(x);
        return gradient * s * (1 + x * (1 - s));
      });
    case Formula::tanh_backward:
      return apply(task, kCheap, [](Vec gradient, Vec y) { return gradient * (1 - y * y); });
  }
}

}  // namespace FIRESTEEL_SIMD
