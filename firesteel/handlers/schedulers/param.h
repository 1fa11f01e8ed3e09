#pragma once

#include <torch/optim/optimizer.h>

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/core/api.h"

namespace firesteel {

/// An option of an optimizer. For Adam and AdamW, `momentum` is the first beta.
enum class Param : uint8_t { lr, momentum, weight_decay };

namespace detail {

/// One number that a scheduler drives.
struct ParamSlot {
  std::string name;
  std::function<double()> get;
  /// Empty for a value that lives in the engine's metrics.
  std::function<void(double)> set;
  /// Identifies the number, so that two schedulers can tell that they drive the same one: the
  /// address of its owner, and an index within that.
  std::pair<const void*, int64_t> id{};
};

inline std::pair<const void*, int64_t> slot_id(const torch::optim::Optimizer& optimizer,
                                               Param param, int64_t group) {
  return {&optimizer, 3 * group + static_cast<int64_t>(param)};
}

}  // namespace detail

/// What a scheduler drives: an optimizer (its learning rates), one option of it as in
/// `{optimizer, Param::momentum}`, that of one group as in `{optimizer, Param::lr, 0}`, or any
/// other number through a function.
class FIRESTEEL_API ScheduledParam {
 public:
  /// Borrows the optimizer.
  ScheduledParam(torch::optim::Optimizer& optimizer, Param param = Param::lr,
                 std::optional<int64_t> group = {});
  /// Shares the optimizer.
  template <std::derived_from<torch::optim::Optimizer> T>
  ScheduledParam(const std::shared_ptr<T>& optimizer, Param param = Param::lr,
                 std::optional<int64_t> group = {}) {
    bind(optimizer, param, group);
  }
  /// `set` receives each value. Schedules that scale a value start from `initial`.
  ScheduledParam(std::string name, std::function<void(double)> set, double initial = 1);

  /// The entry `name` of `state.metrics`, in the engine that the scheduler is attached to.
  static ScheduledParam in_state(std::string name, double initial = 1);

  /// One for each parameter group that the optimizer has now, groups that were added included.
  std::vector<detail::ParamSlot> slots() const;
  size_t count_slots() const;
  /// Null for any other number.
  const torch::optim::Optimizer* optimizer() const { return optimizer_.get(); }

 private:
  ScheduledParam() = default;

  void bind(const std::shared_ptr<torch::optim::Optimizer>& optimizer, Param param,
            std::optional<int64_t> group);

  std::vector<detail::ParamSlot> slots_;  // Empty if it drives every group.
  std::shared_ptr<torch::optim::Optimizer> optimizer_;
  Param param_ = Param::lr;
};

}  // namespace firesteel
