#pragma once

#include "cli/train/model.h"

namespace firesteel::cli::train {

/// A batch on which the model is tried before training, since it holds an extreme of the data.
struct Trial {
  /// As in "row 7 of a.npz, which has the largest 'x', 99".
  std::string what;
  Dict batch;
  /// What to do if the model cannot take it.
  std::string advice;
  bool needs_finite_loss = false;
};

/// The data for training, or that for validation.
struct Split {
  std::string name;  ///< For messages.
  int64_t samples = 0;
  std::string hash;  ///< Of the samples.
  /// Reads `batch_size`, `shuffle`, `drop_last` and `seed`.
  std::function<DataLoader<Dict>(const DataLoaderOptions&)> batches;
  std::vector<Trial> trials;  ///< The first is an ordinary batch.
};

struct Data {
  Split training;
  std::optional<Split> validation;
  /// If set, makes the model's inputs of what the loaders give.
  std::function<Dict(const Dict&)> prepare;
  std::vector<std::string> classes;
  /// How samples became inputs, which whoever uses the model must do too. It goes into data.json.
  Dict description;
  bool is_text = false;
};

/// Reads what the flags name, with the types and the names of the model's inputs, and with `target`
/// if the loss is outside the model.
Data read_data(const Flags& flags, const Model& model);

Data read_arrays(const Flags& flags, const Model& model);
Data read_table(const Flags& flags, const Model& model);
Data read_images(const Flags& flags, const Model& model);
Data read_text(const Flags& flags, const Model& model);

/// Tensors by name as Data. Each is cast to the model's type, unless that would change a value.
Data data_of_tensors(const Flags& flags, const Model& model, const Dict& training,
                     const std::optional<Dict>& validation);

/// The rows for training and for validation, in their order, by `--validation-fraction`.
std::vector<at::Tensor> split_rows(const Flags& flags, int64_t rows);
/// As in "the part of a.npz for validation".
std::string held_out_name(const Flags& flags);

}  // namespace firesteel::cli::train
