#include "firesteel/backends/cpu/simd/loops/operations.h"

#include "firesteel/backends/cpu/simd/loops/functions.h"

namespace FIRESTEEL_SIMD {
namespace {

// (1 + tanh(u)) / 2 is sigmoid(2 u).
constexpr float kGeluLinear = 2 * 0.7978845608F;
constexpr float kGeluCubic = kGeluLinear * 0.044715F;

FIRESTEEL_INLINE inline Vec gelu_share(Vec x) {
  return sigmoid(x * (x * x * kGeluCubic + kGeluLinear));
}

FIRESTEEL_INLINE inline Vec one_if(Mask mask) { return hn::IfThenElseZero(mask, broadcast(1)); }

/// Takes a formula of one to three vectors. The compiler drops the loads that it does not use.
struct TilePass {
  Slot a, b, c;
  float* out;
  const float* ahead;
  int64_t size;

  template <class F>
  FIRESTEEL_INLINE static Vec call(const F& formula, Vec x, Vec y, Vec z) {
    if constexpr (requires { formula(x); }) {
      return formula(x);
    } else if constexpr (requires { formula(x, y); }) {
      return formula(x, y);
    } else {
      return formula(x, y, z);
    }
  }

  template <class F>
  FIRESTEEL_INLINE void operator()(const F& formula) {
    const auto result_at = [&](auto at) FIRESTEEL_INLINE {
      return call(formula, at.load(a.data), at.load(b.data), at.load(c.data));
    };
    constexpr int kVectors = kStride / kLanes;
    for (; size >= kStride; size -= kStride, out += kStride, ahead += kStride) {
      Vec results[kVectors];
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) results[i] = result_at(Whole{i * kLanes});
#pragma GCC unroll 4
      for (int i = 0; i < kVectors; ++i) store(out + i * kLanes, results[i]);
#pragma GCC unroll 4
      for (int line = 0; line < kStride; line += 16) __builtin_prefetch(ahead + line);
      a.data += a.step;
      b.data += b.step;
      c.data += c.step;
    }
#pragma GCC unroll 1
    for (int64_t i = 0; i < size; i += kLanes) {
      const Partial at{i, min(size - i, kLanes)};
      at.store(out, result_at(at));
    }
  }
};

FIRESTEEL_INLINE inline void run_operation(Operation operation, TilePass sweep) {
  switch (operation) {
    case Operation::copy:
      return sweep([](Vec x) { return x; });
    case Operation::add:
      return sweep([](Vec a, Vec b) { return a + b; });
    case Operation::subtract:
      return sweep([](Vec a, Vec b) { return a - b; });
    case Operation::multiply:
      return sweep([](Vec a, Vec b) { return a * b; });
    case Operation::multiply_add:
      return sweep([](Vec a, Vec b, Vec c) { return multiply_add(a, b, c); });
    case Operation::maximum:
      return sweep([](Vec a, Vec b) { return larger_or_nan(a, b); });
    case Operation::minimum:
      return sweep([](Vec a, Vec b) { return smaller_or_nan(a, b); });
    case Operation::less:
      return sweep([](Vec a, Vec b) { return one_if(a < b); });
    case Operation::less_equal:
      return sweep([](Vec a, Vec b) { return one_if(a <= b); });
    case Operation::equal:
      return sweep([](Vec a, Vec b) { return one_if(a == b); });
    case Operation::not_equal:
      return sweep([](Vec a, Vec b) { return one_if(hn::Not(a == b)); });
    case Operation::select:
      return sweep([](Vec a, Vec b, Vec c) { return select(a == zeros(), c, b); });
    case Operation::abs:
      return sweep([](Vec x) { return abs(x); });
    case Operation::floor:
      return sweep([](Vec x) { return hn::Floor(x); });
    case Operation::round:
      return sweep([](Vec x) { return hn::Round(x); });
    case Operation::relu:
      return sweep([](Vec x) { return relu(x); });
    case Operation::relu_backward:
      return sweep([](Vec gradient, Vec x) { return gated(gradient, x); });
    case Operation::sigmoid_backward:
      return sweep([](Vec gradient, Vec y) { return gradient * (1 - y) * y; });
    case Operation::tanh_backward:
      return sweep([](Vec gradient, Vec y) { return gradient * (1 - y * y); });
    case Operation::divide:
      return sweep([](Vec a, Vec b) { return a / b; });
    case Operation::sqrt:
      return sweep([](Vec x) { return sqrt(x); });
    case Operation::exp:
      return sweep([](Vec x) FIRESTEEL_INLINE { return exp_of_any(x); });
    case Operation::expm1:
      return sweep([](Vec x) FIRESTEEL_INLINE { return expm1(x); });
    case Operation::log:
      return sweep([](Vec x) FIRESTEEL_INLINE { return log(x); });
    case Operation::log1p:
      return sweep([](Vec x) FIRESTEEL_INLINE { return log1p(x); });
    case Operation::sin:
      return sweep([](Vec x) FIRESTEEL_INLINE { return turned_sine(x, 0); });
    case Operation::cos:
      return sweep([](Vec x) FIRESTEEL_INLINE { return turned_sine(x, 1); });
    case Operation::erf:
      return sweep([](Vec x) FIRESTEEL_INLINE { return erf(x); });
    case Operation::tanh:
      return sweep([](Vec x) FIRESTEEL_INLINE { return tanh(x); });
    case Operation::sigmoid:
      return sweep([](Vec x) FIRESTEEL_INLINE { return sigmoid(x); });
    case Operation::silu:
      return sweep([](Vec x) FIRESTEEL_INLINE { return times_sigmoid(x, x); });
    case Operation::gelu:
      return sweep([](Vec x) FIRESTEEL_INLINE { return x * standard_normal(x).below; });
    case Operation::gelu_tanh:
      return sweep([](Vec x) FIRESTEEL_INLINE { return x * gelu_share(x); });
    case Operation::silu_backward:
      return sweep([](Vec gradient, Vec x) FIRESTEEL_INLINE {
        const Vec s = sigmoid(x);
        return gradient * s * (1 + x * (1 - s));
      });
    case Operation::gelu_backward:
      return sweep([](Vec gradient, Vec x) FIRESTEEL_INLINE {
        const Normal normal = standard_normal(x);
        return gradient * (normal.below + x * normal.density);
      });
    case Operation::gelu_tanh_backward:
      return sweep([](Vec gradient, Vec x) FIRESTEEL_INLINE {
        const Vec s = gelu_share(x);
        return gradient * (s + x * s * (1 - s) * (x * x * (3 * kGeluCubic) + kGeluLinear));
      });
  }
}

}  // namespace

void run_instructions(const Instruction* instructions, int count, const Slot* slots, int64_t size) {
  if (size < 0) __builtin_unreachable();
  for (int i = 0; i < count; ++i) {
    const auto [operation, out, a, b, c, ahead] = instructions[i];
    run_operation(operation, {slots[a], slots[b], slots[c], slots[out].data,
                              slots[ahead].data + slots[ahead].ahead, size});
  }
}

void map(const Elementwise& task) {
  const int shares = shares_for_pass(task.size, task.operation < Operation::divide ? 4 : 16);
  for_each_share(shares, [&](int share) {
    const auto [begin, end] = part_of(task.size, share, shares, kLanes);
    const Slot slots[] = {{task.out + begin, kStride},
                          {const_cast<float*>(task.a) + begin, kStride},
                          {const_cast<float*>(task.b) + begin, kStride}};
    const Instruction instruction{task.operation, 0, 1, 2, 1, 0};
    run_instructions(&instruction, 1, slots, end - begin);
  });
}

}  // namespace FIRESTEEL_SIMD
