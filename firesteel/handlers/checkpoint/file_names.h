#pragma once

#include <optional>
#include <string>

#include "firesteel/handlers/checkpoint/checkpoint.h"

namespace firesteel::detail {

/// The names of a Checkpoint's files, which are Ignite's.
class CheckpointNames {
 public:
  /// Throws if the pattern is wrong.
  CheckpointNames(const CheckpointOptions& options, std::string name);

  std::string file(int64_t global_step, std::optional<double> score) const;
  /// What all the names have in common.
  std::string series(bool scored) const { return fill(scored, "{global_step}", "{score}"); }
  /// Whether the pattern gives every file the same name, so that each replaces the last.
  bool is_fixed() const { return fill(true, "a", "a") == fill(true, "b", "b"); }

 private:
  std::string pattern(bool scored) const;
  std::string fill(bool scored, const std::string& global_step, const std::string& score) const;

  std::string prefix_;
  std::string name_;
  std::string score_name_;
  std::string pattern_;
  bool has_step_transform_;
};

}  // namespace firesteel::detail
