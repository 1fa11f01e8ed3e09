#pragma once

#include <torch/torch.h>

#include <filesystem>
#include <map>
#include <string>

namespace firesteel::testing {

/// Numbers by name, as float64 on the CPU.
class Numbers : public std::map<std::string, at::Tensor> {
 public:
  void set(const std::string& name, const at::Tensor& value);
  void set(const std::string& name, double value);
  /// Its parameters and buffers, as "name/layer.weight".
  void set(const std::string& name, const torch::nn::Module& module);
};

/// All that a program leaves behind.
struct Outcome {
  Numbers values;  ///< Weights, rates and the history of the metrics.
  Numbers logs;    ///< Every row, except those that measure time.
  Numbers files;   ///< Every tensor of the kept checkpoints, and of the newest for resuming.

  /// Fills `logs` and `files` from a program's folder.
  void read(const std::filesystem::path& folder);
};

/// A line for each of the first few names that one side lacks, or whose numbers differ by more than
/// `rounding` times (1 + their size). It is empty if there is none.
std::string differences(const Numbers& actual, const Numbers& expected, double rounding);

}  // namespace firesteel::testing
