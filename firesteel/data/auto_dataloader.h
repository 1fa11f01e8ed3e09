#pragma once

#include <concepts>
#include <optional>
#include <utility>

#include "firesteel/data/data_loader.h"
#include "firesteel/data/passes.h"

namespace firesteel::distributed {

/// A loader that gives this rank its share of each batch wherever it is read, and makes any engine
/// that runs on it keep in step with the other ranks. The batch size is that of all ranks together.
template <std::derived_from<detail::LoaderBase> Loader>
Loader auto_dataloader(Loader loader) {
  loader.set_sharding(Sharding::always);
  return loader;
}

template <class Sample>
auto auto_dataloader(Dataset<Sample> dataset, const DataLoaderOptions& options = {}) {
  return auto_dataloader(DataLoader(std::move(dataset), options));
}

struct DistributedProxySamplerOptions {
  /// By default, the world's size and this process's rank.
  std::optional<int> num_replicas;
  std::optional<int> rank;
};

/// Every `num_replicas`th index that `sampler` draws from `size` samples, with none repeated or
/// dropped. A loader with this sampler splits no batch, so its batch size is that of one rank.
class FIRESTEEL_API DistributedProxySampler : public Sampler {
 public:
  DistributedProxySampler(Sampler sampler, int64_t size,
                          const DistributedProxySamplerOptions& options = {});
};

}  // namespace firesteel::distributed
