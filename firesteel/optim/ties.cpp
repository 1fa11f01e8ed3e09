#include "firesteel/optim/ties.h"

#include <c10/util/SmallVector.h>

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "firesteel/core/error.h"

namespace firesteel::detail {
namespace {

// Every step asks, and nearly always hears no, so this allocates nothing for a small model.
using Addresses = c10::SmallVector<const void*, 64>;

void add_addresses(Addresses& addresses, const std::vector<at::Tensor>& tensors) {
  for (const at::Tensor& tensor : tensors) addresses.push_back(tensor.unsafeGetTensorImpl());
}

bool has_repeats(Addresses& addresses) {
  std::ranges::sort(addresses);
  return std::ranges::adjacent_find(addresses) != addresses.end();
}

}  // namespace

std::vector<at::Tensor> each_once(std::vector<at::Tensor> tensors) {
  Addresses addresses;
  add_addresses(addresses, tensors);
  if (!has_repeats(addresses)) return tensors;
  std::unordered_set<const void*> seen;
  std::erase_if(tensors, [&](const at::Tensor& tensor) {
    return !seen.insert(tensor.unsafeGetTensorImpl()).second;
  });
  return tensors;
}

void drop_repeats(torch::optim::Optimizer& optimizer) {
  auto& groups = optimizer.param_groups();
  Addresses addresses;
  for (const auto& group : groups) add_addresses(addresses, group.params());
  if (!has_repeats(addresses)) return;
  std::unordered_map<const void*, size_t> group_of;
  for (size_t index = 0; index < groups.size(); ++index) {
    groups[index].params() = each_once(groups[index].params());
    for (const at::Tensor& parameter : groups[index].params()) {
      const auto [first, is_new] = group_of.emplace(parameter.unsafeGetTensorImpl(), index);
      if (is_new) continue;
      fail("Optimizer", "expected each parameter in one group, got one of shape ",
           parameter.sizes(), " in groups ", first->second, " and ", index,
           "; if it is a tied weight, leave it out of one of them");
    }
  }
}

}  // namespace firesteel::detail
