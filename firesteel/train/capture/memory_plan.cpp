#include <algorithm>
#include <unordered_set>

#include "firesteel/train/capture/step.h"

namespace firesteel::detail::capture {
namespace {

struct Place {
  size_t offset;
  size_t bytes;
};

class Planner {
 public:
  // The place that was freed last is the likeliest to be in the cache.
  Place take(size_t bytes) {
    const auto found = std::find_if(free_.rbegin(), free_.rend(), [&](Place place) {
      return place.bytes >= bytes && place.bytes / 4 <= bytes;
    });
    if (found != free_.rend()) {
      const Place place = *found;
      free_.erase(std::next(found).base());
      return place;
    }
    // The gap keeps buffers of round sizes out of each other's sets of the cache.
    constexpr size_t kLine = 64;
    const Place place{size, bytes};
    size += (bytes + kLine - 1) / kLine * kLine + 5 * kLine;
    return place;
  }

  void give_back(Place place) { free_.push_back(place); }

  size_t size = 0;

 private:
  std::vector<Place> free_;
};

bool fills_storage(const at::Tensor& tensor) {
  return tensor.nbytes() == tensor.storage().nbytes();
}

}  // namespace

std::unordered_map<BufferId, size_t> last_uses(const std::vector<Step>& steps) {
  std::unordered_map<BufferId, size_t> last;
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const Step::Operand& operand : steps[i].operands) last[buffer_of(operand.tensor)] = i;
  }
  return last;
}

MemoryPlan plan_memory(const std::vector<Step>& steps,
                       c10::function_ref<bool(BufferId)> is_planned) {
  const auto last = last_uses(steps);
  MemoryPlan plan;
  Planner planner;
  std::unordered_map<BufferId, Place> live;
  std::unordered_set<BufferId> placed;
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto& operands = steps[i].operands;
    const auto ends_here = [&](const Step::Operand& operand) {
      return live.contains(buffer_of(operand.tensor)) && last.at(buffer_of(operand.tensor)) == i;
    };
    for (const Step::Operand& operand : operands) {
      const at::Tensor& tensor = operand.tensor;
      if (!is_planned(buffer_of(tensor)) || !placed.insert(buffer_of(tensor)).second) continue;
      auto spent = operands.end();
      if (steps[i].works_in_place && &operand == operands.data() && fills_storage(tensor)) {
        spent = std::ranges::find_if(operands, [&](const Step::Operand& other) {
          return !other.is_written && ends_here(other) && fills_storage(other.tensor) &&
                 other.tensor.nbytes() == tensor.nbytes();
        });
      }
      const Place place = spent == operands.end() ? planner.take(tensor.storage().nbytes())
                                                  : live.extract(buffer_of(spent->tensor)).mapped();
      live.emplace(buffer_of(tensor), place);
      plan.offsets.emplace_back(tensor.storage(), place.offset);
    }
    for (const Step::Operand& operand : operands) {
      if (ends_here(operand)) planner.give_back(live.extract(buffer_of(operand.tensor)).mapped());
    }
  }
  plan.bytes = planner.size;
  return plan;
}

}  // namespace firesteel::detail::capture
