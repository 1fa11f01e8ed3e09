#pragma once

// The arguments and results of a .pt2 file's nodes.

#include <map>

#include "firesteel/core/value.h"
#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::pt2 {

/// The slots of one body, by the names that the file gives to their values.
class SlotNames {
 public:
  /// `home` is the type of device that the model was on at the export. It becomes whichever device
  /// the model runs on.
  explicit SlotNames(std::string home) : home_(std::move(home)) {}

  size_t count() const { return holds_tensor_.size(); }
  /// Gives a slot to each value that `result` names, and `kNoSlot` to each that is None or fixed.
  void define(const Value& result, std::vector<graph::Slot>& slots);
  /// For an input that the export has fixed, which no node reads.
  void skip() { holds_tensor_.push_back(false); }
  std::optional<graph::Slot> find(const std::string& name) const;
  graph::Slot slot_of(const std::string& name) const;

  graph::ModelArgument read(const Value& argument) const;
  /// Makes `argument` what an operator takes for `type`, or returns false if it cannot be.
  bool fit(graph::ModelArgument& argument, const c10::TypePtr& type,
           std::optional<int32_t> list_size = {}) const;
  /// A device of that type, such as "cuda".
  graph::ModelArgument device(const std::string& type) const;

 private:
  graph::Slot add(const std::string& name, bool is_tensor);
  graph::ModelArgument read_one(std::string_view tag, const Value& value) const;

  std::string home_;
  std::map<std::string, graph::Slot> slots_;
  std::vector<bool> holds_tensor_;
};

}  // namespace firesteel::detail::pt2
