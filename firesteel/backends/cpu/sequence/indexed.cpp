#include "firesteel/backends/cpu/sequence/indexed.h"

#include <algorithm>

#include "firesteel/backends/cpu/kernels.h"
#include "firesteel/core/error.h"

namespace firesteel::detail::cpu {
namespace {

int64_t within(int64_t index, int64_t size, const char* where, const char* what) {
  if (index < 0 || index >= size) {
    fail(where, "expected ", what, " from 0 to ", size - 1, ", got ", index);
  }
  return index;
}

template <class F>
void for_each_target(const Likelihood& task, const F& visit) {
  for (int64_t row = 0; row < task.rows; ++row) {
    if (task.targets[row] == task.ignored) continue;
    visit(row * task.classes + within(task.targets[row], task.classes, "nll_loss", "a target"));
  }
}

int64_t entry_of(const Embedding& task, int64_t i) {
  return within(task.indices[i], task.entries, "embedding", "an index");
}

}  // namespace

void likelihood(const Likelihood& task) {
  double sum = 0;
  int64_t count = 0;
  for_each_target(task, [&](int64_t place) {
    sum -= task.in[place];
    ++count;
  });
  *task.count = static_cast<float>(count);
  *task.out = static_cast<float>(task.mean ? sum / static_cast<double>(count) : sum);
}

void likelihood_backward(const Likelihood& task) {
  const float gradient = task.mean ? -*task.in / *task.count : -*task.in;
  std::fill_n(task.out, task.rows * task.classes, 0.F);
  for_each_target(task, [&](int64_t place) { task.out[place] = gradient; });
}

void embed(const Embedding& task) {
  for (int64_t i = 0; i < task.count; ++i) {
    std::copy_n(task.in + entry_of(task, i) * task.width, task.width, task.out + i * task.width);
  }
}

void embed_backward(const Embedding& task) {
  std::fill_n(task.out, task.entries * task.width, 0.F);
  for (int64_t i = 0; i < task.count; ++i) {
    if (task.indices[i] == task.padding) continue;
    float* const row = task.out + entry_of(task, i) * task.width;
    kernels()->map({Formula::add, task.width, row, row, task.in + i * task.width, 0, 1});
  }
}

}  // namespace firesteel::detail::cpu
