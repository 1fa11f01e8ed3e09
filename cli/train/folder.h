#pragma once

#include "cli/train/data.h"

namespace firesteel::cli::train {

/// The folder of `--out`, which belongs to one model and one set of data.
class RunFolder {
 public:
  /// Throws if it holds another run's work. It writes nothing.
  RunFolder(const Flags& flags, const Data& data);

  /// Marks it as this run's, and writes data.json. Call it once no other run can be using it.
  void claim() const;
  /// Writes the weights, an adapter if that is asked for, and result.json, which it also prints.
  void save_results(const Model& model, const std::optional<AdapterOptions>& adapter,
                    const Dict& result) const;
  /// Writes model.onnx, or says why it cannot. It moves the model to the CPU.
  void save_onnx(Model& model) const;

  const std::filesystem::path path;

 private:
  Dict identity_;
  Dict description_;
};

}  // namespace firesteel::cli::train
