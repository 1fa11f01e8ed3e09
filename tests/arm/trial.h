#pragma once

// A trial calls kernels on seeded data, and main.cpp then prints all of its arrays. Two compilers
// must draw the same numbers, so never draw twice in one call's arguments or in one expression.
// Braces keep their order.

#include <cstdint>
#include <functional>
#include <random>
#include <vector>

#include "firesteel/backends/cpu/image/image_kernels.h"
#include "firesteel/backends/cpu/kernels.h"
#include "firesteel/backends/cpu/sequence/sequence_kernels.h"

namespace firesteel::detail::cpu {

class Trial {
 public:
  explicit Trial(int seed) : seed(seed), random_(seed) {}
  ~Trial();
  Trial(const Trial&) = delete;
  Trial& operator=(const Trial&) = delete;

  int64_t between(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  bool flip() { return between(0, 1) == 1; }

  /// A size up to `most`, which is often small.
  int64_t size(int64_t most) { return between(1, flip() ? most : (most + 5) / 6); }

  /// To step over one of its ends crashes, and the seed chooses which.
  template <class T>
  T* array(int64_t count, int64_t low, int64_t high) {
    T* const data = static_cast<T*>(allocate(count * sizeof(T)));
    for (int64_t i = 0; i < count; ++i) data[i] = static_cast<T>(between(low, high));
    arrays.emplace_back([=] { return std::vector<float>(data, data + count); });
    return data;
  }

  /// From -1 to 1.
  float* floats(int64_t count) {
    auto* const data = array<float>(count, -4096, 4096);
    for (int64_t i = 0; i < count; ++i) data[i] /= 4096;
    return data;
  }
  float* maybe_floats(int64_t count) { return flip() ? floats(count) : nullptr; }

  template <class Table, class Task>
  void run(void (*Table::*kernel)(const Task&), const Task& task) {
    const auto& member = table_of(static_cast<Table*>(nullptr)).*kernel;
    note_use(static_cast<const void*>(&member));
    member(task);
  }

  const int seed;
  std::vector<std::function<std::vector<float>()>> arrays;

 private:
  static const Kernels& table_of(Kernels*) { return *kernels(); }
  static const ImageKernels& table_of(ImageKernels*) { return *kernels()->image; }
  static const SequenceKernels& table_of(SequenceKernels*) { return *kernels()->sequence; }
  static void note_use(const void* member);
  void* allocate(size_t bytes);

  std::mt19937 random_;
  std::vector<std::pair<void*, size_t>> mappings_;
};

struct TrialKind {
  const char* name;
  void (*make)(Trial&);
};

std::vector<TrialKind> basic_trials();
std::vector<TrialKind> image_trials();
std::vector<TrialKind> loop_trials();
std::vector<TrialKind> sequence_trials();

}  // namespace firesteel::detail::cpu
