#include "firesteel/core/thread_state.h"

namespace firesteel::detail {

ThreadState& thread_state() {
  constinit thread_local ThreadState state;
  return state;
}

}  // namespace firesteel::detail
