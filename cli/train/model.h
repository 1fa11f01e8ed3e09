#pragma once

#include "cli/train/flags.h"
#include "cli/train/messages.h"

namespace firesteel::cli::train {

/// How to export a model that takes any number of samples.
inline constexpr const char* kExportDynamic =
    "export it from a batch of 2 or more, with dynamic_shapes={NAME: {0: torch.export.Dim.DYNAMIC}}"
    " for each input";

/// An exported model on the CPU, in training mode, and the parts that its inputs and outputs play.
struct Model {
  /// Loads it, freezes what the flags name, and refuses it if it cannot be trained.
  explicit Model(const Flags& flags);

  /// Runs it on its inputs in `batch`, with no gradients and the same dropout each time. The model
  /// stays as it is.
  Dict try_on(const Dict& batch) const;
  /// The parameters that are not frozen, each once.
  std::vector<at::Tensor> learning() const;
  /// The inputs other than `labels`.
  std::vector<ExportedTensor> features() const;
  /// The sizes of a batch that all inputs take.
  ExportedTensor::Size batch_sizes() const;
  /// `batch` with its rows repeated to as few as the model takes, and at least `rows` if it can.
  Dict trial_batch(const Dict& batch, int64_t rows = 2) const;

  ExportedModule module;
  /// The output that is its own loss, if it has one: `loss`, or a first one of a single real.
  std::string loss = "loss";
  /// Those that a call must give.
  std::vector<ExportedTensor> inputs;
  /// The input that gets the targets, as a model with its own loss has.
  std::optional<ExportedTensor> labels;
  /// The output that `--loss` and the metrics read. A model with its own loss may have none.
  std::optional<ExportedTensor> prediction;
  /// The elements of `learning()`.
  int64_t learning_count = 0;
  bool has_adapter = false;
};

bool allows(const ExportedTensor::Size& size, int64_t value);
/// As in "'x' [any, 3, 32, 32]".
std::string described(const ExportedTensor& tensor);
std::string described(const std::vector<ExportedTensor>& tensors);

}  // namespace firesteel::cli::train
