#pragma once

// The stateful objects that are saved with an engine. A checkpoint holds each one's state under a
// key, and a record of its name, subject and settings. A resumed program matches its objects to
// those records, so it may attach them in another order, add some or leave some out.

#include <deque>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>

#include "firesteel/engine/engine_base.h"

namespace firesteel::detail {

class Tracker {
 public:
  /// When an object was attached. One that a step or a handler attached may be attached again only
  /// after the checkpoint has been loaded, so its state is kept until then.
  enum class Attached : uint8_t { before_run, by_step, by_handler };

  void add(std::string name, AnyStateful object, Tracking tracking, Attached attached);
  /// Records each object's settings, unless an earlier run has.
  void begin();
  bool has_alias(const void* alias) const { return aliases_.contains(alias); }

  /// Adds the entries "tracked", "owners" and "begun".
  void save_to(Dict& state) const;
  /// State that nothing claims is kept, for an object that is tracked later.
  void load_from(const Dict& state);
  /// Throws if an object that the saved run attached in that way has not been attached again.
  void require_claimed(Attached attached);
  bool has_unclaimed() const { return !unclaimed_.empty(); }

  /// Copies and restores the states of the objects that were given to `EngineBase::track`.
  Dict copy_of_users() const;
  void load_users(const Dict& states) const;

 private:
  struct TrackedObject {
    std::string name;
    std::string key;
    AnyStateful object;
    Tracking tracking;
    Attached attached;
    std::optional<Dict> began;
    bool is_loaded = false;

    std::string subject() const { return tracking.subject ? tracking.subject() : ""; }
  };
  struct Saved {
    std::string key;
    Dict owner;
    Dict state;

    Attached attached() const;
  };

  static void load(TrackedObject& entry, const Saved& saved);
  void refuse_renaming(const Saved& unclaimed) const;
  static void match(const std::vector<TrackedObject*>& entries, std::deque<Saved>& saved,
                    std::vector<std::pair<TrackedObject*, Saved>>& pairs);

  std::deque<TrackedObject> entries_;
  std::unordered_set<const void*> identities_;
  std::unordered_set<const void*> aliases_;
  std::unordered_set<std::string> keys_;
  std::unordered_map<std::string, int> numbers_;        // The last that was given to each name.
  std::map<std::string, std::deque<Saved>> unclaimed_;  // By name.
  bool has_begun_ = false;
};

/// Warns that the program has changed a setting since the checkpoint, and that the run goes on with
/// the new value.
void announce_edit(const std::string& key, std::string_view setting, const Value& saved,
                   const Value& own);

}  // namespace firesteel::detail
