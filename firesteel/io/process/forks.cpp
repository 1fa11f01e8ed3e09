#include "firesteel/io/process/forks.h"

#include <pthread.h>

namespace firesteel::detail {

int HomeProcess::generation() {
  static int forks = 0;  // It changes only in a new child, which has one thread.
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++forks; });
  return forks;
}

}  // namespace firesteel::detail
