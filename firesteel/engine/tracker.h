#pragma once

// The stateful objects that are saved with an engine, by name.

#include <string>
#include <vector>

#include "firesteel/core/stateful.h"

namespace firesteel::detail {

class Tracker {
 public:
  /// An object that is tracked already, by a non-null `identity`, is not added again.
  void add(std::string name, AnyStateful object, const void* identity);

  Dict state_dict() const;
  /// State that nothing claims is kept, for an object that is tracked later.
  void load_state_dict(const Dict& state);

 private:
  struct Entry {
    std::string name;
    AnyStateful object;
    const void* identity;
  };

  static void load(const Entry& entry, const Value& state);

  std::vector<Entry> entries_;
  Dict unclaimed_;
};

}  // namespace firesteel::detail
