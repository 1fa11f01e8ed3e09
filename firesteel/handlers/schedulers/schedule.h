#pragma once

// A schedule gives the settings for any event from its index alone, so it can be simulated, nested
// and resumed with no state but that index.

#include <functional>
#include <memory>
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

  explicit Schedule(std::vector<ParamSlot> slots, Parts parts = {});
  virtual ~Schedule() = default;

  virtual std::vector<Setting> at(int64_t index) = 0;

  /// Holds the values that the slots began with: a resumed optimizer no longer has them.
  Dict state_dict() const;
  virtual void load_state_dict(const Dict& state);

 protected:
  std::vector<ParamSlot> slots_;
  std::vector<double> initial_;
  Parts parts_;
};

/// A slot's value for an event, given the value that the slot began with.
using Formula = std::function<double(int64_t index, double initial)>;

std::shared_ptr<Schedule> schedule_of(std::vector<ParamSlot> slots, Formula formula);

void require_at_least(std::string_view where, std::string_view name, double value, double least);

}  // namespace firesteel::detail
