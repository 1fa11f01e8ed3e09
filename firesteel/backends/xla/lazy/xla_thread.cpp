#include "firesteel/backends/xla/lazy/xla_thread.h"

namespace firesteel::detail::xla {

XlaThread& xla_thread() {
  thread_local XlaThread state;
  return state;
}

}  // namespace firesteel::detail::xla
