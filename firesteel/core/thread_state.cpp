#include "firesteel/core/thread_state.h"

namespace firesteel::detail {

ThreadState& thread_state() {
  constinit thread_local ThreadState state;
  return state;
}

ThreadWork& thread_work() {
  thread_local ThreadWork work;
  return work;
}

}  // namespace firesteel::detail
