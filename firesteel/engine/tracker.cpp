#include "firesteel/engine/tracker.h"

#include <algorithm>

#include "firesteel/core/error.h"

namespace firesteel::detail {

void Tracker::add(std::string name, AnyStateful object, const void* identity) {
  if (!object.state_dict || !object.load_state_dict) {
    fail("Engine::track", "expected '", name, "' to have both functions, got an empty one");
  }
  if (identity != nullptr && std::ranges::count(entries_, identity, &Entry::identity) > 0) return;
  const std::string stem = name;
  for (int number = 2; std::ranges::count(entries_, name, &Entry::name) > 0; ++number) {
    name = concat(stem, '#', number);
  }
  Entry entry{std::move(name), std::move(object), identity};
  if (const Value* state = unclaimed_.find(entry.name)) {
    load(entry, *state);
    unclaimed_.erase(entry.name);
  }
  entries_.push_back(std::move(entry));
}

void Tracker::load(const Entry& entry, const Value& state) {
  try {
    entry.object.load_state_dict(state.as<Dict>(entry.name));
  } catch (const std::exception& error) {
    fail("Engine::load_state_dict", "cannot restore '", entry.name, "': ", message_of(error));
  }
}

Dict Tracker::state_dict() const {
  Dict state;
  for (const Entry& entry : entries_) state[entry.name] = entry.object.state_dict();
  return state;
}

void Tracker::load_state_dict(const Dict& state) {
  unclaimed_ = state;
  for (const Entry& entry : entries_) {
    if (const Value* saved = state.find(entry.name)) {
      load(entry, *saved);
      unclaimed_.erase(entry.name);
    } else {
      warn("Engine::load_state_dict: the saved state has no '", entry.name,
           "', which therefore starts anew");
    }
  }
}

}  // namespace firesteel::detail
