#pragma once

#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>

#include <string>
#include <vector>

namespace firesteel::testing {

/// The operators that `action` calls itself on this thread. Those of a CUDA graph are no calls.
template <class Action>
std::vector<std::string> calls_in(const Action& action) {
  static std::vector<std::string> names;
  static int depth = 0;
  const auto begin = [](const at::RecordFunction& call) -> std::unique_ptr<at::ObserverContext> {
    if (depth++ == 0) names.emplace_back(call.name());
    return nullptr;
  };
  const auto end = [](const at::RecordFunction& /*call*/, at::ObserverContext* /*context*/) {
    --depth;
  };
  const at::CallbackHandle handle = at::addThreadLocalCallback(
      at::RecordFunctionCallback(begin, end).scopes({at::RecordScope::FUNCTION}));
  const auto stop = c10::make_scope_exit([&] { at::removeCallback(handle); });
  action();
  return std::exchange(names, {});
}

}  // namespace firesteel::testing
