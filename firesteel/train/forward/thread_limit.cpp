#include "firesteel/train/forward/thread_limit.h"

#include <ATen/Parallel.h>
#include <dlfcn.h>

namespace firesteel::detail {
namespace {

// Of the libraries that LibTorch has loaded. Each is null if there is no such library, and concerns
// only the calling thread.
struct ThreadSetters {
  void (*open_mp)(int) = reinterpret_cast<void (*)(int)>(dlsym(RTLD_DEFAULT,
                                                               "omp_set_num_threads"));
  /// Returns the earlier count. 0 stands for that of the process.
  int (*mkl)(int) = reinterpret_cast<int (*)(int)>(dlsym(RTLD_DEFAULT,
                                                         "MKL_Set_Num_Threads_Local"));
};

const ThreadSetters& thread_setters() {
  static const ThreadSetters setters;
  return setters;
}

}  // namespace

ThreadLimit::ThreadLimit(int threads) : outer_(at::get_num_threads()) {
  const ThreadSetters& set = thread_setters();
  if (set.open_mp != nullptr) set.open_mp(threads);
  if (set.mkl != nullptr) outer_of_mkl_ = set.mkl(threads);
}

ThreadLimit::~ThreadLimit() {
  const ThreadSetters& set = thread_setters();
  if (set.open_mp != nullptr) set.open_mp(outer_);
  if (set.mkl != nullptr) set.mkl(outer_of_mkl_);
}

}  // namespace firesteel::detail
