#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/checkpoint/modules/module_state.h"

namespace firesteel {

/// The sizes that a dynamic axis may have. The file refuses all others.
struct AxisLimits {
  int64_t min = 1;
  std::optional<int64_t> max;
  int64_t multiple_of = 1;
};

struct ExportOptions {
  /// By default the keys of a Dict, an exported model's own names, "input" for a single input, or
  /// "input_0", "input_1" and so on.
  std::vector<std::string> input_names;
  /// Likewise, with "output". They name all outputs, or all that `outputs` keeps.
  std::vector<std::string> output_names;
  /// Keeps only the outputs of these names, and the inputs that they need.
  std::vector<std::string> outputs;
  /// For an input's name, the names of its first axes. An axis with a name is dynamic, one with ""
  /// is fixed, and axes of one name have one size.
  std::map<std::string, std::vector<std::string>> axes;
  /// By the name of an axis.
  std::map<std::string, AxisLimits> limits;
  /// Whether the first axis is called "batch" in each input that `axes` does not list, and whose
  /// first size is the batch's.
  bool dynamic_batch = true;
  /// Whether a .pt2 file also holds the model's training mode.
  bool training = true;
  /// The module that a function calls. Its modes are switched, and its weights give their names.
  std::optional<ModuleRef> module;
};

}  // namespace firesteel
