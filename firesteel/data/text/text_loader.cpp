#include "firesteel/data/text/text_loader.h"

#include <algorithm>
#include <map>
#include <numeric>

#include "firesteel/data/text/text_batch.h"

namespace firesteel {
namespace {

using SampleGroups = std::vector<std::vector<int64_t>>;

// Best fit, from the longest sample to the shortest.
SampleGroups packed_rows(const TextDataset& dataset, int64_t length) {
  std::vector<int64_t> order(dataset.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int64_t i) { return dataset.length(i); });
  SampleGroups rows;
  std::multimap<int64_t, size_t> by_room;
  for (const int64_t index : order) {
    auto fit = by_room.lower_bound(dataset.length(index));
    if (fit == by_room.end()) {
      fit = by_room.emplace(length, rows.size());
      rows.emplace_back();
    }
    const auto [room, row] = *fit;
    by_room.erase(fit);
    rows[row].push_back(index);
    by_room.emplace(room - dataset.length(index), row);
  }
  return rows;
}

// Sorts runs of 50 batches by length, and then shuffles the full batches. A short one stays last.
Sampler length_sampler(const TextDataset& dataset, int64_t batch_size, bool shuffle) {
  const auto draw = [=](int64_t size, Random& random) {
    constexpr int64_t kBatchesInRun = 50;
    std::vector<int64_t> order =
        shuffle ? random.permutation(size) : sequential_sampler().draw(size, random);
    const int64_t full = size / batch_size;
    const int64_t run = shuffle ? kBatchesInRun * std::min(batch_size, size) : size;
    const int64_t end = shuffle ? full * batch_size : size;
    for (int64_t at = 0; at < end; at += run) {
      std::ranges::stable_sort(order.begin() + at, order.begin() + std::min(at + run, end),
                               std::greater(), [&](int64_t i) { return dataset.length(i); });
    }
    if (!shuffle) return order;
    std::vector<int64_t> mixed = order;
    auto to = mixed.begin();
    for (const int64_t batch : random.permutation(full)) {
      to = std::copy_n(order.begin() + batch * batch_size, batch_size, to);
    }
    return mixed;
  };
  return {.name = shuffle ? "random, grouped by length" : "by length", .draw = draw};
}

// BERT's rule: of the chosen tokens, 80% become the mask, 10% any token, and 10% stay. At least one
// is chosen, since a batch with no label has no loss.
void hide_tokens(TextSample& sample, const TextDataset& dataset, double probability,
                 Random& random) {
  std::vector<size_t> candidates;
  std::vector<size_t> chosen;
  for (size_t i = 0; i < sample.labels.size(); ++i) {
    if (std::exchange(sample.labels[i], kIgnoredLabel) == kIgnoredLabel) continue;
    candidates.push_back(i);
    if (random.chance(probability)) chosen.push_back(i);
  }
  if (chosen.empty()) chosen.push_back(candidates[random.below(std::ssize(candidates))]);
  for (const size_t i : chosen) {
    sample.labels[i] = sample.input_ids[i];
    const double draw = random.uniform();
    if (draw < 0.8) {
      sample.input_ids[i] = dataset.options().mask_id.value_or(0);
    } else if (draw < 0.9) {
      sample.input_ids[i] = random.below(dataset.vocabulary_size());
    }
  }
}

Dataset<detail::TextRow> rows_of(const TextDataset& dataset, const TextLoaderOptions& options,
                                 int64_t length) {
  if (options.pack) {
    const auto groups = std::make_shared<const SampleGroups>(packed_rows(dataset, length));
    return {std::ssize(*groups), [dataset, groups](int64_t index) {
              detail::TextRow row;
              for (const int64_t sample : (*groups)[index]) row.push_back(dataset.get(sample));
              return row;
            }};
  }
  return {dataset.size(),
          [dataset, probability = options.mask_probability,
           varies = options.shuffle || options.sampler](int64_t index, Random& random) {
            detail::TextRow row;
            row.push_back(dataset.get(index));
            if (dataset.options().task == TextTask::masked) {
              Random fixed(0, {index});
              hide_tokens(row[0], dataset, probability, varies ? random : fixed);
            }
            return row;
          }};
}

void check_text_options(const TextDataset& dataset, const TextLoaderOptions& options) {
  if (options.pack && dataset.options().task != TextTask::causal) {
    detail::fail("TextLoader", "expected the task causal with .pack, got another");
  }
  if (options.sampler && (options.pack || options.group_by_length)) {
    detail::fail("TextLoader", "expected no .sampler with .pack or .group_by_length, got one");
  }
  if (!(options.mask_probability > 0 && options.mask_probability <= 1)) {
    detail::fail("TextLoader", "expected a mask_probability above 0 and at most 1, got ",
                 options.mask_probability);
  }
}

DataLoader<Dict> make_text_loader(const TextDataset& dataset, TextLoaderOptions options) {
  check_text_options(dataset, options);
  detail::TextBatcher batcher(dataset, options);
  Dataset<detail::TextRow> rows = rows_of(dataset, options, batcher.longest());
  if (options.group_by_length && !options.pack) {
    options.sampler =
        length_sampler(dataset, options.batch_size, std::exchange(options.shuffle, false));
  }
  return {std::move(rows),
          std::move(batcher),
          {options.batch_size, options.shuffle, options.drop_last, options.seed, options.sampler,
           options.workers, options.prefetch, options.device, options.sharding}};
}

}  // namespace

TextLoader::TextLoader(const TextDataset& dataset, const TextLoaderOptions& options)
    : DataLoader(make_text_loader(dataset, options)) {}

}  // namespace firesteel
