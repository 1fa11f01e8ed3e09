#include "firesteel/checkpoint/rank_states.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <span>

#include "firesteel/checkpoint/file/state_layout.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/core/tensors/same_value.h"
#include "firesteel/distributed/agreement.h"
#include "firesteel/distributed/collectives.h"
#include "firesteel/distributed/process_role.h"
#include "firesteel/engine/saving/rank_shares.h"
#include "firesteel/formats/checksum.h"
#include "firesteel/formats/packed_value.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kOtherRanks = "other ranks";
constexpr std::string_view kJoining = "the saving of a checkpoint";

using KeyPath = std::vector<std::string>;

bool is_dict(const Value& value) { return value.kind() == Value::Kind::dict; }

bool is_shard(const Dict& state) {
  return is_state_of("optimizer", state) && state.contains("sharded");
}

bool holds_shard(const Dict& state) {
  const NestingGuard guard;
  return is_shard(state) || std::ranges::any_of(state, [](const Dict::Entry& entry) {
           return is_dict(entry.second) && holds_shard(entry.second.as<Dict>());
         });
}

// Weights and optimizers are the same on all ranks, and are the bulk, so they are not compared.
bool is_replicated(const Dict& state, std::string_view key) {
  return is_state_of("optimizer", state) || (is_state_of("module", state) && key == "parameters");
}

// `value` with a checksum in place of everything but its Dicts.
Value outline(const Value& value) {
  const NestingGuard guard;
  if (!is_dict(value)) {
    const at::Tensor bytes = pack_value(value);
    Checksum checksum;
    checksum.add({bytes_of(bytes).data(), bytes.nbytes()});
    return checksum.digits();
  }
  Dict outlined;
  for (const auto& [key, item] : value.as<Dict>()) {
    outlined[key] = is_replicated(value.as<Dict>(), key) ? Value() : outline(item);
  }
  return outlined;
}

struct Differences {
  Value::List changes;
  Value::List shards;

  void find(const Value& own, const Value& first, KeyPath& path) {
    if (!is_dict(own) || !is_dict(first) || !same_keys(own.as<Dict>(), first.as<Dict>())) {
      if (is_dict(own) || is_dict(first) || concat(outline(own)) != concat(first)) {
        changes.emplace_back(Dict{{"path", path}, {"value", own}});
      }
      return;
    }
    const Dict& state = own.as<Dict>();
    for (const auto& [key, item] : state) {
      path.push_back(key);
      if (!is_replicated(state, key)) {
        find(item, first.as<Dict>().at(key), path);
      } else if (is_shard(state) && key == "state") {
        shards.emplace_back(Dict{{"path", path}, {"value", item}});
      }
      path.pop_back();
    }
  }
};

// With `extend`, the entries of `value` are added to the Dict that is there.
Value with_change(const Value& state, std::span<const std::string> path, const Value& value,
                  bool extend) {
  if (path.empty() && !extend) return value;
  Dict changed = state.as<Dict>("a rank's state");
  if (path.empty()) {
    for (const auto& [key, item] : value.as<Dict>()) changed[key] = item;
  } else {
    changed[path[0]] = with_change(changed.at(path[0]), path.subspan(1), value, extend);
  }
  return changed;
}

Dict with_changes(Value state, const Value& changes, bool extend = false) {
  for (const Value& item : changes.as<Value::List>("a rank's changes")) {
    const Dict& change = item.as<Dict>("a change");
    state = with_change(state, change.get<KeyPath>("path"), change.at("value"), extend);
  }
  return state.as<Dict>("a rank's state");
}

bool needs_all_ranks(const SavedObjects& objects, const Dict& state) {
  if (distributed::get_world_size() == 1) return false;
  bool shared = false;
  bool failed = false;
  for (const SavedObject& saved : objects) {
    const auto* engine = std::get_if<EngineRef>(&saved.object);
    shared |= engine != nullptr && engine->get().is_shared();
    failed |= engine != nullptr && engine->get().error() != nullptr;
  }
  // After an error, the other ranks are elsewhere.
  const bool alone = failed || !has_peers();
  const bool sharded = holds_shard(state);
  if (alone && sharded) {
    fail("Checkpoint", "the optimizer's state is sharded, so one rank cannot save it alone");
  }
  return !alone && (shared || sharded);
}

// Whether an engine's state has gradients or metrics to which the other ranks have yet to add
// theirs.
bool is_one_share(const Dict& engine) {
  const bool in_epoch = engine.get<std::string>("next") != "epoch" || engine.get<bool>("epoch_cut");
  return std::ranges::any_of(engine.get<Dict>("tracked"), [&](const Dict::Entry& entry) {
    const Dict& state = entry.second.as<Dict>();
    if (is_state_of("window", state)) return state.get<int64_t>("pending") > 0;
    // A running average is an estimate on any rank.
    return in_epoch && entry.first.starts_with("metric ") && state.contains("updates") &&
           state.get<int64_t>("updates") > 0 &&
           state.get<std::string>("metric") != "RunningAverage";
  });
}

// After an error or at the end of a run, the model is worth saving even so.
void mark_partial_engines(const SavedObjects& objects, Dict& own) {
  for (const SavedObject& saved : objects) {
    const auto* engine = std::get_if<EngineRef>(&saved.object);
    if (engine == nullptr || !engine->get().is_shared()) continue;
    const bool is_whole = is_state_of("engine", own);
    Dict state = is_whole ? own : own.get<Dict>(saved.name);
    if (!is_one_share(state)) continue;
    if (engine->get().is_running() && engine->get().last_event() == events::iteration_completed) {
      fail("Checkpoint", "the other ranks have part of the open window or of the epoch's metrics,",
           " so one rank cannot save '", saved.name,
           "' alone; attach the checkpoint on every rank");
    }
    state["partial"] = true;
    if (is_whole) {
      own = std::move(state);
    } else {
      own[saved.name] = std::move(state);
    }
  }
}

Dict join_rank_states(const Dict& own) {
  const bool first = distributed::get_rank() == 0;
  const Value outlined = broadcast_value(first ? outline(own) : Value(), kJoining);
  Differences differences;
  KeyPath path;
  if (!first) differences.find(own, outlined, path);
  const Value::List all =
      gather_values(Value::List{differences.changes, differences.shards}, kJoining);
  Dict whole = own;
  Value::List others;
  for (size_t rank = 1; rank < all.size(); ++rank) {
    others.push_back(all[rank].as<Value::List>()[0]);
    whole = with_changes(whole, all[rank].as<Value::List>()[1], /*extend=*/true);
  }
  whole[kOtherRanks] = std::move(others);
  return whole;
}

}  // namespace

bool saves_with_others() { return !process_role().is_alone(); }

std::optional<Dict> state_of_job(const SavedObjects& objects, Dict own, bool wanted) {
  // The hosts of a TPU slice must launch the same programs, and the writer's copy would launch one.
  if (process_role().has_other_hosts) mark_step_boundary();
  if (needs_all_ranks(objects, own) && agree(kJoining, {wanted ? 1 : 0})[0] != 0) {
    own = join_rank_states(own);
  } else if (wanted && distributed::get_world_size() > 1) {
    mark_partial_engines(objects, own);
  }
  return wanted ? std::optional(std::move(own)) : std::nullopt;
}

Dict own_rank_state(const Dict& whole) {
  const int size = has_peers() ? distributed::get_world_size() : 1;
  const int rank = has_peers() ? distributed::get_rank() : 0;
  if (size == 1 && !whole.contains(kOtherRanks)) return whole;
  Dict first = whole;
  first.erase(kOtherRanks);
  const Value::List others =
      whole.contains(kOtherRanks) ? whole.get<Value::List>(kOtherRanks) : Value::List();
  std::vector<Dict> shares;
  for (size_t saved = rank; saved <= others.size(); saved += size) {
    shares.push_back(saved == 0 ? first : with_changes(first, others[saved - 1]));
  }
  if (std::ssize(others) + 1 == size) return shares[0];
  return pack_shares(first, shares);
}

}  // namespace firesteel::detail
