#include <algorithm>
#include <map>
#include <unordered_set>

#include "firesteel/backends/cpu/replay/kernel_step.h"

namespace firesteel::detail::cpu {
namespace {

struct MemoryPlace {
  size_t offset;
  size_t bytes;
};

class PlacePool {
 public:
  // Of the free places that fit and are not far too large, the one that was freed last is the
  // likeliest to be in the cache. Only the nearest sizes are looked at, to bound the cost.
  MemoryPlace take(size_t bytes) {
    constexpr int kMostSizes = 16;
    auto best = free_.end();
    auto next = free_.lower_bound(bytes);
    for (int i = 0; i < kMostSizes && next != free_.end() && next->first / 4 <= bytes;
         ++i, ++next) {
      if (best == free_.end() || next->second.back().time > best->second.back().time) best = next;
    }
    if (best != free_.end()) {
      const MemoryPlace place{best->second.back().offset, best->first};
      best->second.pop_back();
      if (best->second.empty()) free_.erase(best);
      return place;
    }
    // The gap keeps buffers of round sizes out of each other's sets of the cache.
    constexpr size_t kLine = 64;
    const MemoryPlace place{size, bytes};
    size += (bytes + kLine - 1) / kLine * kLine + 5 * kLine;
    return place;
  }

  void give_back(MemoryPlace place) { free_[place.bytes].push_back({place.offset, ++time_}); }

  size_t size = 0;

 private:
  struct FreePlace {
    size_t offset;
    size_t time;
  };

  std::map<size_t, std::vector<FreePlace>> free_;  // By size.
  size_t time_ = 0;
};

bool fills_storage(const at::Tensor& tensor) {
  return tensor.nbytes() == tensor.storage().nbytes();
}

}  // namespace

std::unordered_map<BufferId, size_t> last_uses(const std::vector<KernelStep>& steps) {
  std::unordered_map<BufferId, size_t> last;
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const KernelOperand& operand : steps[i].operands) last[buffer_of(operand.tensor)] = i;
  }
  return last;
}

MemoryPlan plan_memory(const std::vector<KernelStep>& steps,
                       c10::function_ref<bool(BufferId)> is_planned) {
  const auto last = last_uses(steps);
  MemoryPlan plan;
  PlacePool pool;
  std::unordered_map<BufferId, MemoryPlace> live;
  std::unordered_set<BufferId> placed;
  for (size_t i = 0; i < steps.size(); ++i) {
    const auto& operands = steps[i].operands;
    const auto ends_here = [&](const KernelOperand& operand) {
      return live.contains(buffer_of(operand.tensor)) && last.at(buffer_of(operand.tensor)) == i;
    };
    for (const KernelOperand& operand : operands) {
      const at::Tensor& tensor = operand.tensor;
      if (!is_planned(buffer_of(tensor)) || !placed.insert(buffer_of(tensor)).second) continue;
      const auto spent = std::ranges::find_if(operands, [&](const KernelOperand& other) {
        const bool is_allowed = (steps[i].works_in_place && &operand == operands.data()) ||
                                std::ranges::count(operand.overwrites, buffer_of(other.tensor)) > 0;
        return is_allowed && !other.is_written && ends_here(other) && fills_storage(tensor) &&
               fills_storage(other.tensor) && other.tensor.nbytes() == tensor.nbytes();
      });
      const MemoryPlace place = spent == operands.end()
                                    ? pool.take(tensor.storage().nbytes())
                                    : live.extract(buffer_of(spent->tensor)).mapped();
      live.emplace(buffer_of(tensor), place);
      plan.offsets.emplace_back(tensor.storage(), place.offset);
    }
    for (const KernelOperand& operand : operands) {
      if (ends_here(operand)) pool.give_back(live.extract(buffer_of(operand.tensor)).mapped());
    }
  }
  plan.bytes = pool.size;
  return plan;
}

}  // namespace firesteel::detail::cpu
