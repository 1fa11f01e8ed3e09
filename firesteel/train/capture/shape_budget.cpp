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

bool ShapeBudget::admits(int64_t shape, bool is_free) {
  constexpr int64_t kFirstShapes = 4;
  constexpr int64_t kRepeatsForAShape = 16;
  constexpr int64_t kStepsForAShape = 128;
  ++steps_;
  if (const auto found = std::ranges::find(shapes_, shape); found != shapes_.end()) {
    std::rotate(found, found + 1, shapes_.end());
    ++repeats_;
    return true;
  }
  const int64_t allowed = kFirstShapes + repeats_ / kRepeatsForAShape + steps_ / kStepsForAShape;
  if (!is_free && admissions_ >= allowed) return false;
  ++admissions_;
  if (shapes_.size() >= kMostShapes) shapes_.erase(shapes_.begin());
  shapes_.push_back(shape);
  return true;
}

bool ShapeBudget::holds(int64_t shape) const { return std::ranges::count(shapes_, shape) > 0; }

Dict ShapeBudget::state_dict() const {
  return {
      {"shapes", shapes_}, {"steps", steps_}, {"repeats", repeats_}, {"admissions", admissions_}};
}

void ShapeBudget::load_state_dict(const Dict& state) {
  shapes_ = state.get<std::vector<int64_t>>("shapes");
  steps_ = state.get<int64_t>("steps");
  repeats_ = state.get<int64_t>("repeats");
  admissions_ = state.get<int64_t>("admissions");
}

}  // namespace firesteel::detail::capture
