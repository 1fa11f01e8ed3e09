#pragma once

#include "cli/train/model.h"

namespace firesteel::cli::train {

/// What a model does with text, as its inputs, its outputs and a few short runs show.
struct TextModel {
  TextModel(const Flags& flags, const Model& model);

  /// The `keys` for a TextLoader.
  std::vector<std::string> keys() const;
  /// The model's inputs, and any target, from a batch of that loader.
  Dict inputs_of(const Dict& batch) const;

  /// Those inputs with only the first few tokens of each text, if the model takes that.
  Dict shortened(Dict inputs) const;

  /// One tensor of a batch: the loader's name for it, and the model's name and type.
  struct Feed {
    std::string key;
    ExportedTensor input;
  };
  std::vector<Feed> feeds;
  ExportedTensor tokens;
  /// `language` if the model does not tell which of the three it is.
  TextTask task = TextTask::language;
};

}  // namespace firesteel::cli::train
