#include "firesteel/data/auto_dataloader.h"

#include "firesteel/core/error.h"
#include "firesteel/distributed/ranks.h"

namespace firesteel::distributed {

DistributedProxySampler::DistributedProxySampler(Sampler sampler, int64_t size,
                                                 const DistributedProxySamplerOptions& options) {
  constexpr std::string_view where = "DistributedProxySampler";
  const int ranks = options.num_replicas.value_or(get_world_size());
  const int rank = options.rank.value_or(get_rank());
  if (rank < 0 || rank >= ranks) {
    detail::fail(where, "expected a rank of at least 0 and below ", ranks, ", got ", rank);
  }
  if (!sampler.draw || size < 0) {
    detail::fail(where, "expected a sampler with a draw function, and a size of at least 0");
  }
  name = detail::concat(sampler.name, ", shared by ", ranks);
  count = (sampler.count.value_or(size) + ranks - 1 - rank) / ranks;
  is_one_share = true;
  draw = [=, draw_all = std::move(sampler.draw)](int64_t length, Random& random) {
    if (length != size) detail::fail(where, "expected data of ", size, " samples, got ", length);
    const std::vector<int64_t> all = draw_all(length, random);
    std::vector<int64_t> own;
    for (size_t i = rank; i < all.size(); i += ranks) own.push_back(all[i]);
    return own;
  };
  if (!sampler.draw_lazily) return;
  draw_lazily = [=, draw_all = std::move(sampler.draw_lazily)](int64_t length, Random& random) {
    if (length != size) detail::fail(where, "expected data of ", size, " samples, got ", length);
    return [=, index_at = draw_all(length, random)](int64_t place) {
      return index_at(place * ranks + rank);
    };
  };
}

}  // namespace firesteel::distributed
