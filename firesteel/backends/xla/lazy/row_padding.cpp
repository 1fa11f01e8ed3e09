#include "firesteel/backends/xla/lazy/row_padding.h"

#include <algorithm>
#include <deque>
#include <map>

namespace firesteel::detail::xla {
namespace {

// What makes a value: for the result of a compound that compound, but never a barrier.
const LazyNode* maker_of(const LazyNode* value) {
  while (value->kind == LazyNode::LazyKind::result) {
    const LazyNode* const operation = value->operands[0].node();
    if (operation->kind == LazyNode::LazyKind::call) break;
    if (!is_barrier(*operation)) return operation;
    value = operation->operands[value->words[0]].node();
  }
  return value;
}

bool keeps_zeros(const LazyNode& node) {
  return is_named(node, "stablehlo.reshape") || is_named(node, "stablehlo.transpose") ||
         is_named(node, "stablehlo.convert");
}

class RowFollower {
 public:
  explicit RowFollower(c10::ArrayRef<const LazyNode*> nodes) {
    for (const LazyNode* node : nodes) {
      for (size_t i = 0; i < own_operand_count(*node); ++i)
        uses_[maker_of(node->operands[i].node())].emplace_back(node, i);
    }
  }

  void follow(const LazyNode* value, int64_t parts) {
    rows_ = value->type.shape[0];
    padded_ = even_rows(rows_, parts);
    enter_maker(value, 0);
    enter_users(value, 0);
    for (; !entered_.empty(); entered_.pop_front()) {
      const LazyNode* const node = entered_.front();
      const OperationAxis& axis = paddings_.at(node).axis;
      for (size_t i = 0; i < axis.operands.size(); ++i) {
        if (axis.operands[i] != kNoDim)
          enter_maker(maker_of(node->operands[i].node()), axis.operands[i]);
      }
      if (axis.result != kNoDim) enter_users(node, axis.result);
    }
  }

  RowPaddings finish() {
    std::erase_if(paddings_, [](const auto& entry) { return is_even(entry.second); });
    for (auto& [node, padding] : paddings_) {
      if (padding.axis.result != kNoDim ||
          !(is_named(*node, "stablehlo.dot_general") || is_named(*node, "stablehlo.convolution"))) {
        continue;
      }
      for (size_t i = 0; i < padding.is_cleared.size(); ++i) {
        RowPadding* const source = source_of(*node, padding, i);
        if (source != nullptr) source->clears_result = padding.is_cleared.at(i) = true;
      }
    }
    return std::move(paddings_);
  }

 private:
  static bool is_even(const RowPadding& padding) { return padding.rows == padding.padded; }

  // Of the operation that computes an operand's elements, if it is padded as `user` wants it. Zeros
  // that are written there serve all users, so that none needs a copy of its own.
  RowPadding* source_of(const LazyNode& user, const RowPadding& wanted, size_t operand) {
    RowPadding* source = nullptr;
    const LazyNode* node = user.operands[operand].node();
    for (int64_t dim = wanted.axis.operands[operand];; node = node->operands[0].node()) {
      const auto found = paddings_.find(node);
      if (found == paddings_.end() || found->second.axis.result != dim ||
          found->second.rows != wanted.rows || found->second.padded != wanted.padded) {
        return source;
      }
      source = &found->second;
      if (!keeps_zeros(*node)) return source;
      dim = source->axis.operands[0];
    }
  }

  void enter_maker(const LazyNode* node, int64_t dim) {
    enter(node, [&](const OperationAxis& axis) { return axis.result == dim; });
  }

  void enter_users(const LazyNode* maker, int64_t dim) {
    for (const auto& use : uses_[maker])
      enter(use.first,
            [&](const OperationAxis& axis) { return axis.of_operand(use.second) == dim; });
  }

  // An operation keeps its first axis. But even rows may turn out to be merged from uneven ones.
  void enter(const LazyNode* node, c10::function_ref<bool(const OperationAxis&)> is_wanted) {
    const auto known = paddings_.find(node);
    const bool is_new = known == paddings_.end();
    if (!is_new && (!is_even(known->second) || rows_ == padded_)) return;
    for (const OperationAxis& axis : axes_of(*node)) {
      if (!is_wanted(axis) || !holds_rows(*node, axis)) continue;
      if (!is_new && axis != known->second.axis) return;
      paddings_[node] = {axis, rows_, padded_};
      entered_.push_back(node);
      return;
    }
  }

  bool holds_rows(const LazyNode& node, const OperationAxis& axis) const {
    for (size_t i = 0; i < axis.operands.size(); ++i) {
      const int64_t dim = axis.operands[i];
      if (dim != kNoDim && node.operands[i].size(dim) % rows_ != 0) return false;
    }
    return axis.result == kNoDim || result_shape(node)[axis.result] % rows_ == 0;
  }

  std::unordered_map<const LazyNode*, std::vector<std::pair<const LazyNode*, size_t>>> uses_;
  RowPaddings paddings_;
  std::deque<const LazyNode*> entered_;
  int64_t rows_ = 1;
  int64_t padded_ = 1;
};

}  // namespace

RowPaddings plan_row_padding(c10::ArrayRef<const LazyNode*> nodes, LazyList arguments) {
  std::vector<std::pair<const LazyNode*, int64_t>> splits;
  std::map<int64_t, int64_t> tensors_with;
  bool any_is_uneven = false;
  const auto note = [&](const LazyNode* value, int64_t parts) {
    // One row cannot be told from any other dimension of size 1, and costs no more when whole.
    if (parts == 1 || value->type.shape.empty() || value->type.shape[0] <= 1) return;
    splits.emplace_back(value, parts);
    ++tensors_with[value->type.shape[0]];
    any_is_uneven = any_is_uneven || value->type.shape[0] % parts != 0;
  };
  for (const Lazy& argument : arguments) {
    for (const Lazy& value : argument.node()->operands) note(argument.node(), value.node()->split);
  }
  for (const LazyNode* node : nodes) note(node, node->split);
  if (!any_is_uneven) return {};

  // The most common number of rows is that of the batch, which goes first.
  std::ranges::stable_sort(splits, {}, [&](const auto& split) {
    const int64_t rows = split.first->type.shape[0];
    return std::pair(-tensors_with.at(rows), rows);
  });
  RowFollower follower(nodes);
  for (const auto& [value, parts] : splits) follower.follow(value, parts);
  return follower.finish();
}

}  // namespace firesteel::detail::xla
