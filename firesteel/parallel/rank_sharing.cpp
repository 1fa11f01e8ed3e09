#include "firesteel/parallel/rank_sharing.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include <algorithm>

#include "firesteel/distributed/batch_weight.h"
#include "firesteel/distributed/collectives.h"
#include "firesteel/parallel/ranks/reducer.h"
#include "firesteel/parallel/ranks/replicated_model.h"
#include "firesteel/parallel/ranks/sync_batch_norm.h"

namespace firesteel::detail {
namespace {

class BucketExchange final : public GradientExchange {
 public:
  void arrange(at::TensorList parameters) override { reducer_.arrange(parameters); }
  void backward(at::TensorList parameters, double unit, bool last,
                c10::function_ref<void()> pass) override {
    reducer_.backward(parameters, unit, last, pass);
  }
  double finish(at::TensorList parameters, double unit, double count) override {
    return reducer_.finish(parameters, unit, count);
  }

 private:
  GradientReducer reducer_;
};

}  // namespace

void RankSharing::make_equal(at::TensorList tensors, std::string_view what) const {
  if (has_peers()) broadcast_tensors(tensors, what);
}

// A rank that has a seed of its own, as after a resume, keeps it.
void RankSharing::separate_seeds(c10::function_ref<uint64_t(int)> new_seed) const {
  if (!has_peers()) return;
  const auto own = static_cast<int64_t>(at::detail::getDefaultCPUGenerator().current_seed());
  const auto seeds =
      Value(all_gather_values(own, "the trainer's seeds")).as<std::vector<int64_t>>();
  const int rank = distributed::get_rank();
  if (std::ranges::find(seeds, own) - seeds.begin() < rank) at::manual_seed(new_seed(rank));
}

bool RankSharing::needs_gradients() const { return has_peers(); }

std::unique_ptr<GradientExchange> RankSharing::make_exchange(at::TensorList parameters,
                                                             bool is_wanted) const {
  if (!has_peers() || !(is_wanted || has_averaged_gradients(parameters))) return nullptr;
  return std::make_unique<BucketExchange>();
}

at::Tensor RankSharing::reduce_loss(const at::Tensor& loss, double count, bool is_sum) const {
  if (!has_peers()) return loss;
  const double weight = distributed::batch_weight() == 0 ? 0 : count;
  const at::Tensor sums = distributed::all_reduce(
      at::tensor({weight > 0 ? loss.item<double>() * weight : 0, weight}, at::kDouble));
  return (is_sum ? sums[0] : sums[0] / sums[1]).to(loss.options());
}

bool RankSharing::has_talking_layers() const { return has_peers() && is_any_synchronized(); }

bool RankSharing::backward_talks() const { return backward_talks_to_ranks(); }

}  // namespace firesteel::detail
