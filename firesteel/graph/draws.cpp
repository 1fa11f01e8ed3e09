#include "firesteel/graph/draws.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <cstring>

#include "firesteel/core/tensors/generator_state.h"

namespace firesteel::detail::graph {
namespace {

bool is_same_state(const at::Tensor& a, const at::Tensor& b) {
  return std::memcmp(a.const_data_ptr(), b.const_data_ptr(), a.nbytes()) == 0;
}

}  // namespace

DrawFinder::DrawFinder(at::Generator generator)
    : generator_(std::move(generator)), states_{generator_state(generator_)} {}

std::optional<size_t> DrawFinder::run(c10::function_ref<void()> call) {
  const at::Tensor before = generator_state(generator_);
  call();
  at::Tensor after = generator_state(generator_);
  if (is_same_state(before, after)) return std::nullopt;
  if (is_same_state(before, states_.back())) {
    states_.push_back(std::move(after));
    return states_.size() - 2;
  }
  const auto earlier = std::ranges::find_if(
      states_, [&](const at::Tensor& state) { return is_same_state(state, before); });
  if (earlier != states_.end() && is_same_state(earlier[1], after))
    return earlier - states_.begin();
  is_lost_ = true;
  return std::nullopt;
}

bool DrawFinder::can_be_replayed() const {
  return !is_lost_ && is_same_state(generator_state(generator_), states_.back());
}

bool DrawFinder::was_just_seeded() const {
  at::Generator copy = generator_;
  {
    const std::scoped_lock lock(copy.mutex());
    copy = generator_.clone();
  }
  const at::Tensor now = copy.get_state();
  copy.set_current_seed(copy.current_seed());
  return is_same_state(now, copy.get_state()) && !is_same_state(now, states_.front());
}

DrawRepeater::DrawRepeater(const Graph& graph, at::Generator generator)
    : generator_(std::move(generator)) {
  std::unordered_map<size_t, const Node*> firsts;
  for (const Node& node : graph.nodes) {
    if (!node.draw) continue;
    const auto [first, is_new] = firsts.emplace(*node.draw, &node);
    if (!is_new) repeated_.try_emplace(*node.draw, RepeatedDraw{first->second, {}});
  }
}

void DrawRepeater::run(const Node& node, c10::function_ref<void()> call) {
  const auto found = node.draw ? repeated_.find(*node.draw) : repeated_.end();
  if (found == repeated_.end()) return call();
  const at::Tensor now = generator_state(generator_);
  if (found->second.first == &node) {
    found->second.state = now;
    return call();
  }
  const auto go_on = c10::make_scope_exit([&] { set_generator_state(generator_, now); });
  set_generator_state(generator_, found->second.state);
  call();
}

}  // namespace firesteel::detail::graph
