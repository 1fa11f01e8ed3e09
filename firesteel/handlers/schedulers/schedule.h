#pragma once

// A schedule gives the settings for any event from its index alone, so it can be simulated, nested
// and resumed with no state but that index.

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "firesteel/core/value.h"
#include "firesteel/handlers/schedulers/param.h"

namespace firesteel::detail {

struct Setting {
  const ParamSlot* slot;
  double value;
};

class Schedule {
 public:
  using Parts = std::vector<std::shared_ptr<Schedule>>;

  explicit Schedule(ScheduledParam param);
  explicit Schedule(Parts parts) : parts_(std::move(parts)) {}
  virtual ~Schedule() = default;

  virtual std::vector<Setting> at(int64_t index) = 0;

  /// Takes in the parameter groups that were added, each from the value that it has now. Returns
  /// whether there were any.
  bool adopt_new_groups();
  /// Visits its own slots and those of its parts, each with the value that its formula starts from.
  void for_each_slot(const std::function<void(const ParamSlot& slot, double& initial)>& visit);
  std::vector<const torch::optim::Optimizer*> optimizers() const;

  /// Holds the values that the slots began with: a resumed optimizer no longer has them.
  Dict state_dict() const;
  void load_state_dict(const Dict& state);

 protected:
  std::optional<ScheduledParam> param_;
  std::deque<ParamSlot> slots_;
  std::vector<double>
      initial_;  // A loaded state may have more, for groups that are yet to be loaded.
  Parts parts_;
};

/// A slot's value for an event, given the value that the slot began with.
using Formula = std::function<double(int64_t index, double initial)>;

std::shared_ptr<Schedule> schedule_of(const ScheduledParam& param, Formula formula);

void require_at_least(std::string_view where, std::string_view name, double value, double least);

}  // namespace firesteel::detail
