#include "firesteel/checkpoint/frozen_tensors.h"

#include <ATen/EmptyTensor.h>

#include <algorithm>
#include <set>

#include "firesteel/checkpoint/diverged.h"
#include "firesteel/checkpoint/snapshot.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/core/tensors/map_tensors.h"
#include "firesteel/devices/backend.h"
#include "firesteel/formats/safetensors.h"
#include "firesteel/formats/state_codec.h"

namespace firesteel::detail {
namespace {

constexpr size_t kFewestFrozenBytes = size_t{1} << 20;

struct FrozenCandidate {
  std::string place;
  at::Tensor tensor;
  bool is_parameter;
  bool may_follow;  // Nothing in its module trains, so it may be a copy that follows another.
};

// The states of modules, optimizers and averages list their frozen tensors by name.
std::set<std::string> frozen_names_in(const Dict& state) {
  std::set<std::string> names;
  const Value* list = state.find("frozen");
  if (list == nullptr || list->kind() != Value::Kind::list) return names;
  for (const Value& name : list->as<Value::List>()) {
    if (name.kind() == Value::Kind::string) names.insert(name.as<std::string>());
  }
  return names;
}

bool can_be_left_out(const Value& value) {
  if (value.kind() != Value::Kind::tensor) return false;
  const auto& tensor = value.as<at::Tensor>();
  return tensor.layout() == at::kStrided && !tensor.is_meta() && tensor.numel() > 0 &&
         !dtype_name(tensor.scalar_type()).empty();
}

void find_candidates(const Dict& state, const std::string& place, std::set<TensorIdentity>& seen,
                     std::vector<FrozenCandidate>& found) {
  const NestingGuard guard;
  const std::set<std::string> frozen = frozen_names_in(state);
  const bool is_module = !frozen.empty() && is_state_of("module", state);
  const bool may_follow = is_module && frozen.size() == state.get<Dict>("parameters").size();
  for (const auto& [key, part] : state) {
    if (part.kind() != Value::Kind::dict) continue;
    const std::string below = concat(place, '/', key);
    const bool are_buffers = is_module && key == "buffers";
    for (const auto& [name, value] : part.as<Dict>()) {
      if ((are_buffers || frozen.contains(name)) && can_be_left_out(value) &&
          seen.insert(identity_of(value.as<at::Tensor>())).second) {
        found.push_back(
            {concat(below, '/', name), value.as<at::Tensor>(), !are_buffers, may_follow});
      }
    }
    find_candidates(part.as<Dict>(), below, seen, found);
  }
}

// One file is easier to handle than two. Most of all one of weights alone, which Python loads.
bool is_worth_leaving_out(const std::vector<FrozenCandidate>& chosen, const Dict& state) {
  size_t bytes = 0;
  for (const FrozenCandidate& one : chosen) bytes += one.tensor.nbytes();
  if (bytes < kFewestFrozenBytes) return false;
  size_t all = 0;
  for (const at::Tensor& tensor : distinct_tensors(state)) all += tensor.nbytes();
  return bytes * (is_state_of("module", state) ? 2 : 10) >= all;
}

std::vector<FrozenCandidate> candidates_in(const Dict& state) {
  std::set<TensorIdentity> seen;
  std::vector<FrozenCandidate> found;
  find_candidates(state, "", seen, found);
  if (!is_worth_leaving_out(found, state)) found.clear();
  return found;
}

// Pending work then runs as one program, and not as one for each tensor that is read.
void launch_pending_work(const std::vector<FrozenCandidate>& all) {
  const auto is_lazy = [](const auto& one) { return backend_of(one.tensor.device()).is_lazy(); };
  if (std::ranges::any_of(all, is_lazy)) mark_step_boundary();
}

// Whether `chosen` would leave a file of weights with no parameter of its own.
bool is_whole_module(const std::vector<FrozenCandidate>& chosen, const Dict& state) {
  return is_state_of("module", state) &&
         std::ranges::count(chosen, true, &FrozenCandidate::is_parameter) >=
             std::ssize(distinct_tensors(state.get<Dict>("parameters")));
}

}  // namespace

std::vector<at::Tensor> FrozenTensors::candidates(const Dict& state) {
  std::vector<at::Tensor> tensors;
  for (const FrozenCandidate& one : candidates_in(state)) tensors.push_back(one.tensor);
  return tensors;
}

// A tensor's own version would not do: a write through `data()` or a pointer leaves it as it is.
FrozenTensors::Sighting FrozenTensors::look_at(const std::string& place,
                                               const at::Tensor& tensor) const {
  std::string stamp;
  if (const auto write = backend_of(tensor.device()).last_write(tensor)) {
    stamp = concat(*write, tensor.scalar_type(), tensor.storage_offset(), tensor.sizes(),
                   tensor.strides(), tensor.is_conj(), tensor.is_neg());
    const auto last = last_.find(place);
    if (last != last_.end() && last->second.stamp == stamp) return last->second;
  }
  return {content_key(tensor), std::move(stamp)};
}

void FrozenTensors::note_beginning(const Dict& state) {
  std::vector<FrozenCandidate> all = candidates_in(state);
  std::erase_if(all, [](const FrozenCandidate& one) { return !one.may_follow; });
  launch_pending_work(all);
  for (const FrozenCandidate& one : all) last_[one.place] = look_at(one.place, one.tensor);
}

SplitState FrozenTensors::split(const Dict& state, FrozenFolder& folder) {
  std::vector<FrozenCandidate> chosen = candidates_in(state);
  launch_pending_work(chosen);
  std::map<std::string, Sighting> now;
  std::set<std::string> keys;
  for (const FrozenCandidate& one : chosen)
    keys.insert((now[one.place] = look_at(one.place, one.tensor)).key);
  const auto before = std::exchange(last_, now);
  if (chosen.empty()) return {state};

  SplitState split;
  try {
    split.holds = folder.find(keys);
    // What has changed may well change again. A NaN stays, for the check on divergence to see.
    std::erase_if(chosen, [&](const FrozenCandidate& one) {
      const std::string& key = now.at(one.place).key;
      if (split.holds.contains(key)) return false;
      return (before.contains(one.place) && before.at(one.place).key != key) || has_nan(one.tensor);
    });
    if (!is_worth_leaving_out(chosen, state)) return {state};
    Dict fresh;
    size_t fresh_bytes = 0;
    for (const FrozenCandidate& one : chosen) {
      const std::string& key = now.at(one.place).key;
      if (split.holds.contains(key)) continue;
      fresh[key] = one.tensor;
      fresh_bytes += one.tensor.nbytes();
    }
    if (fresh_bytes >= kFewestFrozenBytes && !is_whole_module(chosen, state))
      split.holds.merge(folder.store(fresh));
  } catch (const Error& error) {
    warn(error.what(), "; the checkpoint is to hold the frozen weights itself");
    return {state};
  }
  std::erase_if(chosen,
                [&](const auto& one) { return !split.holds.contains(now.at(one.place).key); });
  if (!is_worth_leaving_out(chosen, state)) return {state};

  std::map<TensorIdentity, at::Tensor> replaced;
  for (const FrozenCandidate& one : chosen) {
    const std::string& key = now.at(one.place).key;
    const at::Tensor stand_in(at::detail::empty_meta(one.tensor.sizes(), one.tensor.scalar_type()));
    replaced[identity_of(one.tensor)] = stand_in;
    split.stand_ins[stand_in.unsafeGetTensorImpl()] = {
        *split.holds.at(key), key, stand_in.scalar_type(), stand_in.sizes().vec()};
  }
  const auto replace = [&](const at::Tensor& tensor) {
    const auto found = replaced.find(identity_of(tensor));
    return found == replaced.end() ? tensor : found->second;
  };
  split.state = map_tensors(state, replace).as<Dict>();
  return split;
}

}  // namespace firesteel::detail
