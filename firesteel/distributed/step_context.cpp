#include "firesteel/distributed/step_context.h"

#include <c10/core/AutogradState.h>

#include "firesteel/distributed/batch_weight.h"
#include "firesteel/distributed/ranks.h"

namespace firesteel {
namespace {

thread_local detail::StepContext step_context;

}  // namespace

const detail::StepContext& detail::StepContext::current() { return step_context; }

detail::StepContext& detail::StepContext::to_change() {
  if (distributed::get_world_size() > 1)
    c10::AutogradState::get_tls_state().set_multithreading_enabled(false);
  return step_context;
}

const c10::intrusive_ptr<detail::AwaitedBackward>& detail::StepContext::awaited_backward() {
  thread_local const auto token = c10::make_intrusive<AwaitedBackward>();
  return token;
}

double distributed::batch_weight() { return step_context.batch_weight; }

}  // namespace firesteel
