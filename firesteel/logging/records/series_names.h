#pragma once

#include <map>
#include <set>
#include <string>

#include "firesteel/logging/records/log_sink.h"

namespace firesteel::detail {

/// Gives each logged value a name under which no other has that step, so that none is dropped.
class SeriesNames {
 public:
  /// The source of the trainer's values, and of those that are logged by hand. Other engines count
  /// from 1.
  static constexpr int64_t kTrainer = 0;

  /// A name belongs to the source that used it first. Another source gets "evaluator/NAME",
  /// "evaluator_2/NAME" and so on, or "trainer/NAME".
  std::string name_for(int64_t source, const std::string& name);

  /// Drops an entry that repeats a value of its name and step. Another value gets "NAME#2", and so
  /// on.
  void tell_apart(LogRecord& record);
  bool has_value(const std::string& name, int64_t step) const {
    return step == step_ && values_.contains(name);
  }

  Dict state_dict() const;
  void load_state_dict(const Dict& state);

 private:
  std::map<std::string, int64_t> sources_;
  int64_t step_ = 0;
  std::map<std::string, std::set<int64_t>> values_;  // Hashes of those of `step_`.
};

}  // namespace firesteel::detail
