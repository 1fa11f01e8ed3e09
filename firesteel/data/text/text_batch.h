#pragma once

// From rows of tokens to a padded batch.

#include "firesteel/data/text/text_loader.h"

namespace firesteel::detail {

/// The samples of one row: several if they are packed.
using TextRow = std::vector<TextSample>;

/// A collate function.
class TextBatcher {
 public:
  /// Refuses options with which some batch of `dataset` would be wrong, or could not be made.
  TextBatcher(const TextDataset& dataset, const TextLoaderOptions& options);

  /// The greatest length of a row.
  int64_t longest() const { return lengths_.back(); }
  Dict operator()(const std::vector<TextRow>& rows) const;

 private:
  void choose_keys(bool has_types);
  bool has_key(std::string_view key) const;
  at::Tensor input_tensor(std::string_view key, const std::vector<TextRow>& rows) const;
  at::Tensor target_tensor(std::string_view key, const std::vector<TextRow>& rows) const;
  at::Tensor label_tensor(const std::vector<TextRow>& rows) const;

  TextTask task_;
  int64_t pad_id_;
  std::optional<int64_t> decoder_start_id_;
  std::vector<std::string> keys_;
  std::vector<int64_t> lengths_;
  std::vector<int64_t> target_lengths_;
};

}  // namespace firesteel::detail
