#pragma once

#include <map>
#include <optional>
#include <string>

#include "firesteel/core/value.h"

namespace firesteel::detail {

/// Tells the values that no run recovers from: a NaN in a module, an optimizer or a saved tensor,
/// an infinite parameter, or such a gradient in an open window that no scaler will skip.
class DivergenceCheck {
 public:
  /// Lets through what `state` holds already, such as the minus infinity of a mask.
  void allow(const Dict& state);

  /// The place in `state` of a tensor that has more such values than were allowed.
  std::optional<std::string> find(const Dict& state) const;

 private:
  std::map<std::string, int64_t> allowed_;
};

}  // namespace firesteel::detail
