#include "firesteel/engine/tracker.h"

#include <ATen/core/Tensor.h>

#include <algorithm>
#include <array>

#include "firesteel/core/tensors/map_tensors.h"
#include "firesteel/core/tensors/same_value.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/engine/saving/rank_shares.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kLoading = "Engine::load_state_dict";
// In the order of Tracker::Attached.
constexpr std::array<const char*, 3> kAttachedNames{"before the run", "by a step", "by a handler"};

// A record from format 1 has no subject, and so fits any.
bool has_subject(const Dict& owner, const std::string& subject) {
  return !owner.contains("subject") || owner.get<std::string>("subject") == subject;
}

// Whether `saved` may be a state of an object that the user names, and whose state now is `own`.
bool may_be_state_of(const Dict& own, bool is_users, const Dict& saved) {
  const auto both_are = [&](const char* kind) {
    return own.contains("kind") && saved.contains("kind") &&
           same_values(own.at("kind"), Value(kind)) && same_values(saved.at("kind"), Value(kind));
  };
  if (both_are("module"))
    return same_keys(own.get<Dict>("parameters"), saved.get<Dict>("parameters"));
  return both_are("optimizer") || both_are("engine") || (is_users && same_keys(own, saved));
}

void tell(const auto&... parts) {
  if (distributed::is_main_process()) warn(parts...);
}

}  // namespace

void announce_edit(const std::string& key, std::string_view setting, const Value& saved,
                   const Value& own) {
  tell("the saved run began with ", saved, " for ", setting, " of '", key,
       "', and this program has ", own, "; the run goes on with the change");
}

Tracker::Attached Tracker::Saved::attached() const {
  const auto* const found = std::ranges::find(kAttachedNames, owner.get<std::string>("attached"));
  if (found == kAttachedNames.end())
    fail(kLoading, "the record of '", key, "' is corrupt: ", owner);
  return static_cast<Attached>(found - kAttachedNames.begin());
}

void Tracker::add(std::string name, AnyStateful object, Tracking tracking, Attached attached) {
  if (!object.state_dict || !object.load_state_dict) {
    fail("Engine::track", "expected '", name, "' to have both functions, got an empty one");
  }
  if (identities_.contains(tracking.identity)) return;
  std::string key = name;
  while (keys_.contains(key))
    key = concat(name, '#', ++numbers_.try_emplace(name, 1).first->second);
  TrackedObject entry{std::move(name), std::move(key), std::move(object), std::move(tracking),
                      attached};
  if (has_begun_ && entry.tracking.settings) entry.began = entry.tracking.settings();

  if (const auto waiting = unclaimed_.find(entry.name); waiting != unclaimed_.end()) {
    const auto own =
        std::ranges::find_if(waiting->second, [subject = entry.subject()](const Saved& saved) {
          return has_subject(saved.owner, subject);
        });
    if (own != waiting->second.end()) {
      load(entry, *own);
      waiting->second.erase(own);
      if (waiting->second.empty()) unclaimed_.erase(waiting);
    }
  }
  const TrackedObject& added = entries_.emplace_back(std::move(entry));
  keys_.insert(added.key);
  if (added.tracking.identity != nullptr) identities_.insert(added.tracking.identity);
  if (added.tracking.alias != nullptr) aliases_.insert(added.tracking.alias);
}

void Tracker::begin() {
  if (std::exchange(has_begun_, true)) return;
  for (TrackedObject& entry : entries_) {
    if (entry.tracking.settings && !entry.began) entry.began = entry.tracking.settings();
  }
}

void Tracker::save_to(Dict& state) const {
  Dict tracked;
  Dict owners;
  for (const TrackedObject& entry : entries_) {
    tracked[entry.key] = entry.object.state_dict();
    Dict owner{{"name", entry.name},
               {"subject", entry.subject()},
               {"attached", kAttachedNames.at(static_cast<size_t>(entry.attached))}};
    if (entry.tracking.settings)
      owner["began"] = entry.began ? *entry.began : entry.tracking.settings();
    if (entry.tracking.is_in_use && !entry.tracking.is_in_use()) owner["removed"] = true;
    if (!entry.tracking.if_missing.empty()) owner["if_missing"] = entry.tracking.if_missing;
    owners[entry.key] = std::move(owner);
  }
  for (const auto& [name, waiting] : unclaimed_) {
    for (const Saved& saved : waiting) {
      std::string key = saved.key;
      while (tracked.contains(key)) key += '\'';
      tracked[key] = saved.state;
      owners[key] = saved.owner;
    }
  }
  state["tracked"] = std::move(tracked);
  state["owners"] = std::move(owners);
  state["begun"] = has_begun_;
}

void Tracker::load(TrackedObject& entry, const Saved& saved) {
  try {
    Dict state = merged_for(entry.object, saved.state);
    const Tracking& tracking = entry.tracking;
    if (tracking.settings && !entry.began) entry.began = tracking.settings();
    if (entry.began && saved.owner.contains("began")) {
      const Dict& began = saved.owner.get<Dict>("began");
      if (tracking.reconcile) {
        state = tracking.reconcile(std::move(state), began, *entry.began, entry.key);
      } else {
        for (const auto& [setting, own] : *entry.began) {
          const Value* earlier = began.find(setting);
          if (earlier != nullptr && !same_values(*earlier, own))
            announce_edit(entry.key, setting, *earlier, own);
        }
      }
    }
    entry.object.load_state_dict(state);
    entry.is_loaded = true;
  } catch (const std::exception& error) {
    fail(kLoading, "cannot restore '", entry.key, "': ", message_of(error));
  }
}

// Pairs the objects of one name and subject with their saved states, in order. That is sure only if
// the program has as many as the saved run began with, or the states are all the same.
void Tracker::match(const std::vector<TrackedObject*>& entries, std::deque<Saved>& saved,
                    std::vector<std::pair<TrackedObject*, Saved>>& pairs) {
  const auto own =
      std::ranges::stable_partition(saved, [subject = entries[0]->subject()](const Saved& one) {
        return !has_subject(one.owner, subject);
      });
  const size_t early = std::ranges::count(own, Attached::before_run, &Saved::attached);
  const auto is_like_first = [&](const Saved& one) {
    return same_values(Value(one.state), Value(own[0].state));
  };
  const size_t present =
      std::ranges::count(entries, Attached::before_run, &TrackedObject::attached);
  if (!own.empty() && (present > own.size() ||
                       (entries.size() < early && !std::ranges::all_of(own, is_like_first)))) {
    fail(kLoading, "the saved run had ", own.size(), " of '", entries[0]->name,
         "' and this one has ", entries.size(),
         ", so it is not known which state is whose; attach the same ones as the saved run did");
  }
  const size_t matched = std::min(entries.size(), own.size());
  for (size_t i = 0; i < matched; ++i) pairs.emplace_back(entries[i], std::move(own[i]));
  saved.erase(own.begin(), own.begin() + std::ptrdiff_t(matched));
}

void Tracker::load_from(const Dict& state) {
  std::map<std::string, std::deque<Saved>> saved;
  for (const auto& [key, value] : state.get<Dict>("tracked")) {
    const Dict& owner = state.get<Dict>("owners").get<Dict>(key);
    saved[owner.get<std::string>("name")].push_back({key, owner, value.as<Dict>(key)});
  }
  std::map<std::pair<std::string, std::string>, std::vector<TrackedObject*>> alike;
  for (TrackedObject& entry : entries_) {
    // With no subjects, as in format 1, all of one name go by their order.
    const std::deque<Saved>& named = saved[entry.name];
    const bool by_order = !named.empty() && !named.front().owner.contains("subject");
    alike[{entry.name, by_order ? "" : entry.subject()}].push_back(&entry);
  }
  std::vector<std::pair<TrackedObject*, Saved>> pairs;
  for (const auto& [owner, entries] : alike) match(entries, saved[owner.first], pairs);

  // In the order of attaching, so that a model is loaded before its optimizer.
  std::unordered_map<const TrackedObject*, const Saved*> states;
  for (const auto& [entry, own] : pairs) states.emplace(entry, &own);
  has_begun_ = state.get<bool>("begun");
  for (TrackedObject& entry : entries_) {
    if (states.contains(&entry)) {
      load(entry, *states.at(&entry));
    } else if (has_begun_ && !entry.tracking.is_optional) {
      tell("the saved run had no '", entry.key, "', which therefore starts anew");
    }
    if (!has_begun_) {
      entry.began.reset();
    } else if (entry.tracking.settings && !entry.began) {
      entry.began = entry.tracking.settings();
    }
  }
  for (const auto& [entry, own] : pairs) {
    if (entry->tracking.after_load) entry->tracking.after_load();
  }
  for (auto& [name, waiting] : saved) {
    std::erase_if(waiting, [](const Saved& one) { return one.owner.contains("removed"); });
  }
  std::erase_if(saved, [](const auto& entry) { return entry.second.empty(); });
  unclaimed_ = std::move(saved);
}

void Tracker::refuse_renaming(const Saved& unclaimed) const {
  for (const TrackedObject& entry : entries_) {
    if (entry.is_loaded || !may_be_state_of(entry.object.state_dict(), entry.tracking.is_users,
                                            first_share(unclaimed.state)))
      continue;
    fail("Engine::run", "the saved run had '", unclaimed.key, "', and this one has '", entry.key,
         "' in its place, which would start anew; give it the saved name, or if it is another "
         "object, resume once with neither");
  }
}

void Tracker::require_claimed(Attached attached) {
  for (auto& [name, waiting] : unclaimed_) {
    std::erase_if(waiting, [&](const Saved& saved) {
      if (saved.attached() != attached) return false;
      if (const Value* message = saved.owner.find("if_missing"))
        fail("Engine::run", message->as<std::string>());
      if (attached != Attached::before_run) {
        fail("Engine::run", "'", saved.key, "' was attached ", saved.owner.at("attached"),
             " during the saved run, and this run has not attached it again; attach it before run, "
             "or in a handler of started");
      }
      refuse_renaming(saved);
      tell("the saved run had '", saved.key, "', and this one goes on without it");
      return true;
    });
  }
  std::erase_if(unclaimed_, [](const auto& entry) { return entry.second.empty(); });
}

Dict Tracker::copy_of_users() const {
  Dict states;
  for (const TrackedObject& entry : entries_) {
    if (!entry.tracking.is_users) continue;
    states[entry.key] = map_tensors(entry.object.state_dict(), [](const at::Tensor& tensor) {
      return tensor.detach().clone();
    });
  }
  return states;
}

void Tracker::load_users(const Dict& states) const {
  for (const TrackedObject& entry : entries_) {
    if (const Value* state = states.find(entry.key))
      entry.object.load_state_dict(state->as<Dict>());
  }
}

}  // namespace firesteel::detail
