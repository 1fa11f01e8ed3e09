#pragma once

#include <optional>
#include <vector>

#include "firesteel/data/collate.h"
#include "firesteel/data/dataset.h"
#include "firesteel/data/for_each_tensor.h"
#include "firesteel/data/passes.h"
#include "firesteel/data/prefetch.h"

namespace firesteel {

struct DataLoaderOptions {
  int64_t batch_size = 1;
  bool shuffle = false;
  /// Leaves out a last batch that is short.
  bool drop_last = false;
  /// By default, drawn from LibTorch's generator when the loader is made.
  std::optional<uint64_t> seed;
  /// In place of `shuffle`.
  std::optional<Sampler> sampler;
  /// The threads that load batches ahead. With none, a batch is loaded when it is asked for.
  int64_t workers = 0;
  /// The batches loaded ahead, for each worker.
  int64_t prefetch = 2;
  /// Where batches go. For CUDA they pass through pinned memory, on a stream of their own.
  std::optional<c10::Device> device;
  /// Under a launcher, `batch_size` is that of all ranks together, unless this is `never`.
  Sharding sharding = Sharding::automatic;
};

/// Batches of a data set. The order, and the `Random` that each sample is given, depend on the seed
/// and the number of the pass alone.
template <class BatchT>
class DataLoader : public detail::LoaderBase {
 public:
  using Batch = BatchT;
  using Iterator = detail::PassIterator<Batch>;

  /// `collate` makes a batch of a `std::vector` of samples, in a worker.
  template <class Sample, std::invocable<std::vector<Sample>> Collate>
  DataLoader(Dataset<Sample> dataset, Collate collate, const DataLoaderOptions& options = {})
      : LoaderBase({"DataLoader", dataset.size(), options}),
        settings_(detail::checked({options.workers, options.prefetch, options.device})),
        load_([dataset = std::move(dataset), collate = std::move(collate)](
                  const detail::DataPass& pass, int64_t batch) -> Batch {
          std::vector<Sample> samples;
          for (const int64_t index : pass.indices(batch)) {
            Random random = pass.random(batch, std::ssize(samples));
            samples.push_back(dataset.get(index, random));
          }
          return collate(std::move(samples));
        }) {}

  template <class Sample>
  explicit DataLoader(Dataset<Sample> dataset, const DataLoaderOptions& options = {})
      : DataLoader(std::move(dataset), DefaultCollate(), options) {}

  template <detail::SampleFunction<int64_t> F>
  DataLoader(int64_t size, F get, const DataLoaderOptions& options = {})
      : DataLoader(Dataset(size, std::move(get)), options) {}

  /// Starts the next pass.
  Iterator begin() { return iterate(passes_.next(), 0); }
  /// Goes back into the current pass at batch `index`, without loading those before it.
  Iterator resume_at(int64_t index) { return iterate(passes_.current(index), index); }

 private:
  Iterator iterate(const std::shared_ptr<const detail::DataPass>& pass, int64_t first) const {
    const auto load = [load = load_, pass](int64_t index) {
      const auto batch = std::make_shared<Batch>(load(*pass, index));
      detail::LoadedBatch loaded{batch, {}};
      detail::for_each_tensor(*batch,
                              [&](at::Tensor& tensor) { loaded.tensors.push_back(&tensor); });
      return loaded;
    };
    auto take = [ahead = detail::prefetch(load, first, pass->batches, settings_),
                 pass](int64_t index) {
      pass->announce(index);
      return std::move(*std::static_pointer_cast<Batch>(ahead(index).batch));
    };
    return {std::move(take), first, pass->batches};
  }

  detail::PrefetchSettings settings_;
  std::function<Batch(const detail::DataPass&, int64_t)> load_;
};

namespace detail {

template <class Sample, class Collate = DefaultCollate>
using BatchOf = std::remove_cvref_t<std::invoke_result_t<const Collate&, std::vector<Sample>>>;

}  // namespace detail

template <class Sample, std::invocable<std::vector<Sample>> Collate>
DataLoader(Dataset<Sample>, Collate, const DataLoaderOptions& = {})
    -> DataLoader<detail::BatchOf<Sample, Collate>>;
template <class Sample>
DataLoader(Dataset<Sample>, const DataLoaderOptions& = {}) -> DataLoader<detail::BatchOf<Sample>>;
template <detail::SampleFunction<int64_t> F>
DataLoader(int64_t, F, const DataLoaderOptions& = {})
    -> DataLoader<detail::BatchOf<detail::SampleOf<F, int64_t>>>;

}  // namespace firesteel
