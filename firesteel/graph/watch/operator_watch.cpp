#include "firesteel/graph/watch/operator_watch.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/core/function_schema.h>
#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <span>
#include <unordered_map>

namespace firesteel::detail {
namespace {

// The schemas of the norms do not say that they change their running statistics.
bool updates_statistics(const OperatorCall& call) {
  for (const char* flag : {"training", "use_input_stats"}) {
    if (call[flag].isBool()) return call[flag].toBool();
  }
  return true;
}

OperatorCall::Signature signature_of(const c10::FunctionSchema& schema) {
  OperatorCall::Signature signature{
      schema.name().substr(schema.name().starts_with("aten::") ? 6 : 0)};
  // An operator such as unsqueeze_ changes a tensor's shape, and none of its values.
  const auto handle = c10::Dispatcher::singleton().findSchema(schema.operator_name());
  const bool only_views = handle && handle->hasTag(at::Tag::inplace_view);
  for (const c10::Argument& argument : schema.arguments()) {
    signature.arguments.push_back(argument.name());
    signature.is_written.push_back(!only_views && argument.alias_info() != nullptr &&
                                   argument.alias_info()->isWrite());
  }
  return signature;
}

}  // namespace

// LibTorch's callbacks are plain functions, so they find the watches through the thread.
struct OpenWatches {
  std::vector<OperatorWatch*> watches;
  size_t paused = 0;  // The first so many are blind.
  bool is_calling = false;
  at::CallbackHandle callback = 0;
  std::unordered_map<const char*, OperatorCall::Signature> signatures;

  static OpenWatches& get() {
    thread_local OpenWatches open;
    return open;
  }

  template <class Visit>
  void for_each(const Visit& visit) {
    is_calling = true;
    const auto done = c10::make_scope_exit([this] { is_calling = false; });
    for (OperatorWatch* watch : std::span(watches).subspan(paused)) visit(*watch);
  }

  static std::unique_ptr<at::ObserverContext> begin(const at::RecordFunction& function) {
    OpenWatches& open = get();
    if (open.is_calling || open.watches.size() == open.paused) return nullptr;
    // The name's address tells the overloads of an operator apart.
    const auto [known, is_new] = open.signatures.try_emplace(function.name());
    if (const auto schema = is_new ? function.operator_schema() : std::nullopt) {
      known->second = signature_of(*schema);
    }
    const bool fits = known->second.arguments.size() == function.inputs().size();
    open.for_each([&](OperatorWatch& watch) {
      const bool is_outermost = watch.depth_++ == 0;
      if (fits) watch.before({known->second, function.inputs(), is_outermost});
    });
    return nullptr;
  }

  static void end(const at::RecordFunction& function, at::ObserverContext* /*context*/) {
    OpenWatches& open = get();
    if (open.is_calling) return;
    open.for_each([&](OperatorWatch& watch) {
      if (watch.depth_ > 0) {
        if (--watch.depth_ == 0) watch.after(function.outputs());
      }
    });
  }
};

bool OperatorCall::has(std::string_view argument) const {
  return std::ranges::find(signature.arguments, argument) != signature.arguments.end();
}

const c10::IValue& OperatorCall::operator[](std::string_view argument) const {
  static const c10::IValue none;
  const size_t index =
      std::ranges::find(signature.arguments, argument) - signature.arguments.begin();
  return index < arguments.size() ? arguments[index] : none;
}

bool OperatorCall::is_statistic(size_t argument) const {
  return signature.arguments[argument].starts_with("running_") && updates_statistics(*this);
}

OperatorWatch::OperatorWatch() {
  OpenWatches& open = OpenWatches::get();
  if (open.watches.empty()) {
    open.callback =
        at::addThreadLocalCallback(at::RecordFunctionCallback(OpenWatches::begin, OpenWatches::end)
                                       .needsInputs(true)
                                       .needsOutputs(true)
                                       .scopes({at::RecordScope::FUNCTION}));
  }
  open.watches.push_back(this);
}

void OperatorWatch::stop() {
  if (!std::exchange(is_open_, false)) return;
  OpenWatches& open = OpenWatches::get();
  std::erase(open.watches, this);
  if (open.watches.empty()) at::removeCallback(open.callback);
}

bool OperatorWatch::is_any_looking() {
  const OpenWatches& open = OpenWatches::get();
  return open.watches.size() > open.paused;
}

OperatorWatch::Pause::Pause()
    : outer_(std::exchange(OpenWatches::get().paused, OpenWatches::get().watches.size())) {}

OperatorWatch::Pause::~Pause() { OpenWatches::get().paused = outer_; }

}  // namespace firesteel::detail
