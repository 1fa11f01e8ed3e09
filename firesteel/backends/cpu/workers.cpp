#include "firesteel/backends/cpu/workers.h"

#include <ATen/Parallel.h>
#include <dlfcn.h>

#include <algorithm>

#include "firesteel/backends/cpu/kept_memory.h"

namespace firesteel::detail::cpu {
namespace {

template <class Function>
Function* find_loaded(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_DEFAULT, name));
}

// `at::parallel_for` is serial unless its caller is compiled with OpenMP, which could bring a
// second runtime into the process. This is the one that LibTorch has loaded, GNU's or LLVM's.
struct OpenMp {
  using Parallel = void(void (*)(void*), void*, unsigned threads, unsigned flags);

  Parallel* parallel = find_loaded<Parallel>("GOMP_parallel");
  int (*thread_number)() = find_loaded<int()>("omp_get_thread_num");
  int (*team_size)() = find_loaded<int()>("omp_get_num_threads");
};

const OpenMp& open_mp() {
  static const OpenMp runtime;
  return runtime;
}

}  // namespace

int shares_for(int64_t cycles) {
  // Waking a thread, and moving its data between the caches, costs about this much.
  constexpr int64_t kCyclesOfShare = 12'000;
  if (cycles < 2 * kCyclesOfShare || !open_mp().parallel || at::in_parallel_region()) return 1;
  return static_cast<int>(std::min<int64_t>(cycles / kCyclesOfShare, at::get_num_threads()));
}

void run_shares(int shares, void (*work)(const void*, int), const void* context) {
  if (shares == 1) return work(context, 0);
  // The whole team runs, since GNU's runtime ends the threads that a smaller one leaves out.
  auto take_shares = [&] {
    const int team = open_mp().team_size();
    for (int share = open_mp().thread_number(); share < shares; share += team) work(context, share);
  };
  open_mp().parallel([](void* task) { (*static_cast<decltype(take_shares)*>(task))(); },
                     &take_shares, 0, 0);
}

Scratch::Scratch(int64_t size)
    : data(size == 0
               ? nullptr
               : static_cast<float*>(keeping_allocator().raw_allocate(size * sizeof(float)))) {}

Scratch::~Scratch() {
  if (data != nullptr) keeping_allocator().raw_deallocate(data);
}

}  // namespace firesteel::detail::cpu
