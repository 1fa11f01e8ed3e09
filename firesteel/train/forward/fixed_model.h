#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "firesteel/core/api.h"

namespace firesteel::detail {

/// A module whose forward pass is a fixed graph, and runs no C++ of the user's. It does the same
/// whenever its inputs have the same shapes and its layers the same modes.
class FIRESTEEL_API FixedModel {
 public:
  virtual ~FixedModel() = default;

  /// The names of the inputs that a call must give, by position.
  virtual std::vector<std::string> input_names() const = 0;
  /// Changes whenever something else changes which operators a call runs.
  virtual int64_t revision() const { return 0; }
};

}  // namespace firesteel::detail
