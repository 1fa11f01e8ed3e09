#pragma once

#include <c10/util/FunctionRef.h>
#include <torch/optim/optimizer.h>

#include <concepts>
#include <utility>
#include <vector>

#include "firesteel/core/api.h"

namespace firesteel {
namespace distributed {

struct AutoOptimOptions {
  /// Gives each parameter to one rank, which alone keeps its state, updates it and sends it to the
  /// others. A checkpoint still holds the whole state.
  bool shard_state = false;
};

}  // namespace distributed

namespace detail {

/// The part of a ParallelOptimizer that does not depend on its type.
class FIRESTEEL_API OptimizerShards {
 public:
  using Optimizer = torch::optim::Optimizer;

  virtual ~OptimizerShards() = default;
  OptimizerShards(const OptimizerShards&) = default;
  OptimizerShards& operator=(const OptimizerShards&) = default;

  static bool is_sharded(const Optimizer& optimizer);
  /// The type of `optimizer`, or of the one that `auto_optim` took over.
  static const std::type_info& type_of(const Optimizer& optimizer);
  /// Drops the state of the parameters that are other ranks'.
  static void keep_own_state(Optimizer& optimizer);

 protected:
  OptimizerShards(Optimizer& optimizer, const std::type_info& base,
                  const distributed::AutoOptimOptions& options);

  at::Tensor step_shard(Optimizer& optimizer, const Optimizer::LossClosure& closure,
                        c10::function_ref<at::Tensor(Optimizer::LossClosure)> step) const;

 private:
  bool sharded_;
  const std::type_info* base_;
};

}  // namespace detail

namespace distributed {

/// What `auto_optim` returns. It is an `Optimizer`, for schedulers and checkpoints too.
template <std::derived_from<torch::optim::Optimizer> Base>
class ParallelOptimizer final : public Base, public detail::OptimizerShards {
 public:
  ParallelOptimizer(Base&& optimizer, const AutoOptimOptions& options)
      : Base(std::move(optimizer)), OptimizerShards(*this, typeid(Base), options) {
    keep_own_state(*this);
  }

  at::Tensor step(torch::optim::Optimizer::LossClosure closure = nullptr) override {
    return step_shard(*this, closure, [this](auto given) { return Base::step(std::move(given)); });
  }
};

/// Takes an optimizer over, as in `auto_optim(AdamW(parameters), {.shard_state = true})`.
template <std::derived_from<torch::optim::Optimizer> Base>
ParallelOptimizer<Base> auto_optim(Base&& optimizer, const AutoOptimOptions& options = {}) {
  return {std::forward<Base>(optimizer), options};
}

}  // namespace distributed
}  // namespace firesteel
