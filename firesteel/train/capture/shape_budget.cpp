#include "firesteel/train/capture/shape_budget.h"

#include <c10/util/hash.h>

#include <algorithm>

namespace firesteel::detail::capture {

int64_t ShapeBudget::shape_of(std::span<const int64_t> description) {
  uint64_t hash = 0;
  for (const int64_t word : description)
    hash = c10::twang_mix64(hash ^ static_cast<uint64_t>(word));
  return static_cast<int64_t>(hash);
}

int64_t ShapeBudget::count(int64_t shape) {
  constexpr size_t kMostCounted = 1024;
  if (counts_.size() >= kMostCounted && !counts_.contains(shape))
    std::erase_if(counts_, [&](const auto& entry) { return !holds(entry.first); });
  const int64_t times = ++counts_[shape];
  new_shapes_ += times == 1 ? 1 : 0;
  new_in_a_row_ = times == 1 ? new_in_a_row_ + 1 : 0;
  return times;
}

bool ShapeBudget::admits(int64_t shape, bool is_free, size_t most) {
  constexpr int64_t kOften = 8;
  constexpr int64_t kFirstAdmissions = 4;
  constexpr int64_t kReplaysForAShape = 16;
  constexpr int64_t kStepsForAShape = 128;
  ++steps_;
  const bool is_rare = count(shape) < kOften;
  const bool has_many = new_shapes_ > kFewShapes;
  if (!is_free && has_many && is_rare) return false;
  if (const auto found = std::ranges::find(shapes_, shape); found != shapes_.end()) {
    std::rotate(found, found + 1, shapes_.end());
    ++replays_;
    return true;
  }
  const int64_t paid = kFirstAdmissions + replays_ / kReplaysForAShape + steps_ / kStepsForAShape;
  if (!is_free && (has_many ? admissions_ >= paid : new_in_a_row_ > 1)) return false;
  ++admissions_;
  while (shapes_.size() >= most) shapes_.erase(shapes_.begin());
  shapes_.push_back(shape);
  return true;
}

bool ShapeBudget::holds(int64_t shape) const { return std::ranges::count(shapes_, shape) > 0; }

Dict ShapeBudget::state_dict() const {
  std::vector<int64_t> counts;  // Each shape, and then its count.
  for (const auto& [shape, times] : counts_) counts.insert(counts.end(), {shape, times});
  return {{"counts", counts},
          {"admitted", shapes_},
          {"steps", steps_},
          {"replays", replays_},
          {"admissions", admissions_},
          {"new", new_shapes_},
          {"new in a row", new_in_a_row_}};
}

void ShapeBudget::load_state_dict(const Dict& state) {
  const auto counts = state.get<std::vector<int64_t>>("counts");
  counts_.clear();
  for (size_t i = 0; i + 1 < counts.size(); i += 2) counts_[counts[i]] = counts[i + 1];
  shapes_ = state.get<std::vector<int64_t>>("admitted");
  steps_ = state.get<int64_t>("steps");
  replays_ = state.get<int64_t>("replays");
  admissions_ = state.get<int64_t>("admissions");
  new_shapes_ = state.get<int64_t>("new");
  new_in_a_row_ = state.get<int64_t>("new in a row");
}

}  // namespace firesteel::detail::capture
