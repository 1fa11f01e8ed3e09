#include "firesteel/data/text/text_dataset.h"

#include <ATen/Parallel.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <numeric>

#include "firesteel/data/dataset.h"
#include "firesteel/data/text/class_labels.h"
#include "firesteel/data/text/sample_encoder.h"

namespace firesteel {
namespace detail {

struct TokenStore {
  std::vector<StoredSample> samples;
  TextOptions options;
  TextCounts counts;
  int64_t num_classes = 0;
  int64_t vocabulary_size = 0;
};

namespace {

template <class Work>
auto at_record(const Records& records, int64_t index, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with("TextDataset: ")) throw;
    fail("TextDataset", records.place(index), ": ", error.what());
  }
}

void append_encoded(EncodedRecords& all, EncodedRecords part) {
  std::ranges::move(part.samples, std::back_inserter(all.samples));
  std::ranges::move(part.labels, std::back_inserter(all.labels));
  for (const auto count : {&TextCounts::records, &TextCounts::split, &TextCounts::truncated,
                           &TextCounts::skipped, &TextCounts::blank}) {
    all.counts.*count += part.counts.*count;
  }
}

// Each thread takes one run of records, so that the first bad record is the one that is reported.
EncodedRecords encode_records(const Records& records, const SampleEncoder& encoder) {
  const int64_t threads = std::clamp<int64_t>(at::get_num_threads(), 1, records.size());
  std::atomic<bool> failed = false;
  const auto encode_run = [&](int64_t run) {
    EncodedRecords part;
    const int64_t end = records.size() * (run + 1) / threads;
    for (int64_t i = records.size() * run / threads; i < end && !failed; ++i) {
      at_record(records, i, [&] { encoder.encode(records.get(i), i, part); });
    }
    return part;
  };
  std::vector<std::future<EncodedRecords>> runs;
  runs.reserve(threads);
  for (int64_t run = 0; run < threads; ++run) {
    runs.push_back(
        std::async(run == 0 ? std::launch::deferred : std::launch::async, encode_run, run));
  }
  EncodedRecords all;
  try {
    for (auto& run : runs) append_encoded(all, run.get());
  } catch (...) {
    failed = true;
    throw;
  }
  return all;
}

std::shared_ptr<const TokenStore> make_token_store(const Records& records,
                                                   const Tokenizer& tokenizer,
                                                   const TextOptions& options) {
  if (records.size() == 0) fail("TextDataset", "expected at least one record, got none");
  const SampleEncoder encoder =
      at_record(records, 0, [&] { return SampleEncoder(tokenizer, options, records.get(0)); });
  EncodedRecords encoded = encode_records(records, encoder);
  const TextCounts& counts = encoded.counts;
  if (encoded.samples.empty()) {
    fail("TextDataset", "expected at least one sample, but of ", counts.records, " records ",
         counts.blank, " are blank, and ", counts.skipped, " are too long or have no label");
  }
  if (counts.truncated + counts.skipped > 0) {
    warn("TextDataset: of ", counts.records, " records, ", counts.truncated, " were cut and ",
         counts.skipped, " left out, as its options ask");
  }
  auto store = std::make_shared<TokenStore>();
  store->options = encoder.options();
  if (!encoded.labels.empty()) store->num_classes = number_labels(records, encoded, store->options);
  store->samples = std::move(encoded.samples);
  store->counts = counts;
  store->vocabulary_size = tokenizer.size();
  return store;
}

int64_t checked_row(const std::vector<int64_t>& rows, int64_t index) {
  if (index < 0 || index >= std::ssize(rows)) {
    fail("TextDataset", "expected an index below ", rows.size(), ", got ", index);
  }
  return rows[index];
}

}  // namespace
}  // namespace detail

TextDataset::TextDataset(const Records& records, const Tokenizer& tokenizer,
                         const TextOptions& options)
    : store_(detail::make_token_store(records, tokenizer, options)) {
  std::vector<int64_t> rows(store_->samples.size());
  std::iota(rows.begin(), rows.end(), 0);
  rows_ = std::make_shared<std::vector<int64_t>>(std::move(rows));
}

TextDataset::TextDataset(const std::filesystem::path& path, const Tokenizer& tokenizer,
                         const TextOptions& options)
    : TextDataset(read_records(path), tokenizer, options) {}

TextSample TextDataset::get(int64_t index) const {
  TextSample sample = store_->samples[detail::checked_row(*rows_, index)].unpacked();
  if (store_->options.task == TextTask::classification) {
    sample.labels = {static_cast<int64_t>(std::exchange(sample.value, 0))};
  }
  return sample;
}

int64_t TextDataset::length(int64_t index) const {
  return store_->samples[detail::checked_row(*rows_, index)].length;
}

TextDataset TextDataset::subset(const at::Tensor& indices) const {
  std::vector<int64_t> rows = detail::checked_indices(indices, size());
  for (int64_t& row : rows) row = (*rows_)[row];
  TextDataset part = *this;
  part.rows_ = std::make_shared<std::vector<int64_t>>(std::move(rows));
  return part;
}

const TextOptions& TextDataset::options() const { return store_->options; }
int64_t TextDataset::num_classes() const { return store_->num_classes; }
int64_t TextDataset::vocabulary_size() const { return store_->vocabulary_size; }
const TextCounts& TextDataset::counts() const { return store_->counts; }

std::vector<TextDataset> random_split(const TextDataset& dataset,
                                      const std::vector<double>& fractions, uint64_t seed) {
  std::vector<TextDataset> parts;
  for (const at::Tensor& indices : random_split(dataset.size(), fractions, seed)) {
    parts.push_back(dataset.subset(indices));
  }
  return parts;
}

}  // namespace firesteel
