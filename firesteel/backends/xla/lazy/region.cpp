#include "firesteel/backends/xla/lazy/region.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/flat_hash_map.h>

#include "firesteel/backends/xla/lazy/hash.h"
#include "firesteel/backends/xla/lazy/node_pool.h"

namespace firesteel::detail::xla {
namespace {

// Orders the region's body, finds its captures, and hashes it.
class RegionCloser {
 public:
  RegionCloser(LazyRegion& region, uint8_t level) : region_(region), level_(level) {
    for (const Lazy& argument : region.arguments) {
      number(argument.node(), argument.node()->own_hash);
    }
  }

  void add_result(const Lazy& result) {
    enter(result);
    while (!stack_.empty()) {
      const auto [node, next_operand] = stack_.back();
      if (next_operand < node->operands.size()) {
        ++stack_.back().second;
        enter(node->operands[next_operand]);
        continue;
      }
      stack_.pop_back();
      region_.body.push_back(node);
      uint64_t hash = node->own_hash;
      for (const Lazy& operand : node->operands) {
        hash = mix(hash, positions_.at(operand.node()));
      }
      number(node, hash);
    }
    region_.hash = mix(region_.hash, positions_.at(result.node()));
  }

 private:
  void enter(const Lazy& value) {
    const LazyNode* const node = value.node();
    if (positions_.count(node) != 0) {  // NOLINT(readability-container-contains): it has none
      return;
    }
    const bool is_constant = node->region_level == 0 && !node->uses_inputs;
    if (node->region_level == level_ || is_constant) {
      stack_.emplace_back(node, 0);
    } else {
      region_.captures.push_back(value);
      number(node, 0);
    }
  }

  void number(const LazyNode* node, uint64_t hash) {
    positions_.emplace(node, positions_.size());
    region_.hash = mix(region_.hash, hash);
  }

  LazyRegion& region_;
  uint8_t level_;
  ska::flat_hash_map<const LazyNode*, size_t> positions_;
  c10::SmallVector<std::pair<const LazyNode*, size_t>, 16> stack_;
};

}  // namespace

LazyRegion region(const std::vector<LazyType>& arguments, RegionBody body) {
  XlaThread& state = xla_thread();
  const uint8_t level = ++state.region_level;
  const auto leave = c10::make_scope_exit([&] { --state.region_level; });

  LazyRegion made;
  for (const LazyType& type : arguments) {
    auto node = new_node(LazyNode::LazyKind::argument, OpForm("argument"), type.dtype, type.shape);
    node->region_level = level;
    made.arguments.emplace_back(std::move(node));
  }
  made.results = body(made.arguments);

  RegionCloser closer(made, level);
  for (const Lazy& result : made.results) {
    closer.add_result(result);
  }
  return made;
}

}  // namespace firesteel::detail::xla
