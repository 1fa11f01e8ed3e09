#include "firesteel/backends/cpu/simd/sequence/sequence.h"

namespace FIRESTEEL_SIMD {
namespace {

void softmax_row(const float* in, int64_t size, bool logarithm, float* out) {
  const float largest = largest_of(in, size);
  if (logarithm) {
    const float log_sum =
        __builtin_logf(sum_over(size, [&](auto at) { return exp(at.load(in) - largest); }));
    return for_each_vector(size, [&](auto at) { at.store(out, at.load(in) - largest - log_sum); });
  }
  const float share = 1 / sum_over(size, [&](auto at) {
                        const Vec weight = exp(at.load(in) - largest);
                        at.store(out, weight);
                        return weight;
                      });
  for_each_vector(size, [&](auto at) { at.store(out, at.load(out) * share); });
}

void softmax_row_backward(const float* result, const float* gradient, int64_t size, bool logarithm,
                          float* out) {
  if (logarithm) {
    const float sum = sum_over(size, [&](auto at) { return at.load(gradient); });
    return for_each_vector(
        size, [&](auto at) { at.store(out, at.load(gradient) - exp(at.load(result)) * sum); });
  }
  const float sum = sum_over(size, [&](auto at) { return at.load(gradient) * at.load(result); });
  for_each_vector(size,
                  [&](auto at) { at.store(out, (at.load(gradient) - sum) * at.load(result)); });
}

}  // namespace

void softmax(const Softmax& task) {
  const int64_t size = task.columns;
  for_each_index(task.rows, shares_for_pass(task.rows * whole_vectors(size), 16), [&](int64_t row) {
    const int64_t first = row * size;
    if (task.gradient == nullptr) {
      softmax_row(task.in + first, size, task.logarithm, task.out + first);
    } else {
      softmax_row_backward(task.in + first, task.gradient + first, size, task.logarithm,
                           task.out + first);
    }
  });
}

}  // namespace FIRESTEEL_SIMD
