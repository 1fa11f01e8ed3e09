#pragma once

#include <optional>
#include <string>
#include <vector>

#include "firesteel/data/data_loader.h"
#include "firesteel/data/text/text_dataset.h"

namespace firesteel {

struct TextLoaderOptions {
  /// The rows of a batch. A row is one sample, or with `pack` several.
  int64_t batch_size = 1;
  bool shuffle = false;
  /// The tensors of a batch, such as a model's `input_names()`. By default `input_ids`,
  /// `attention_mask` and `labels`, and `token_type_ids` for pairs of texts. There are also
  /// `position_ids`, `segment_ids`, `decoder_input_ids` and `decoder_attention_mask`, and `target`
  /// for a loss outside the model: `labels`, which for `causal` are shifted to the next token.
  std::vector<std::string> keys;
  /// A batch is padded to the least of these lengths that holds it; give one for a model with a
  /// fixed length. By default 16, 32, 64, 96, 128, 192, 256 and so on, up to `max_length`.
  std::vector<int64_t> lengths;
  /// The same for the targets of `seq2seq`. By default 16, 64, 256 and so on.
  std::vector<int64_t> target_lengths;
  /// Makes batches of samples of like length, which need less padding.
  bool group_by_length = false;
  /// For `causal`: puts whole samples one after another in rows of the greatest length. No label
  /// crosses from one to the next, and `position_ids` start again with each.
  bool pack = false;
  /// For `masked`: the share of the tokens that are hidden. With no `shuffle` or `sampler`, the
  /// same ones are in each pass.
  double mask_probability = 0.15;
  /// The first of the `decoder_input_ids`: `decoder_start_token_id` in the model's config.json.
  std::optional<int64_t> decoder_start_id;

  /// The rest are as in DataLoaderOptions.
  bool drop_last = false;
  std::optional<uint64_t> seed;
  std::optional<Sampler> sampler;
  int64_t workers = 0;
  int64_t prefetch = 2;
  std::optional<c10::Device> device;
  Sharding sharding = Sharding::automatic;
};

/// Batches of text as Dicts of tensors, padded on the right. It shuffles, resumes and shares its
/// batches among ranks as any DataLoader does.
class FIRESTEEL_API TextLoader : public DataLoader<Dict> {
 public:
  explicit TextLoader(const TextDataset& dataset, const TextLoaderOptions& options = {});
};

}  // namespace firesteel
