#include "firesteel/parallel/ranks/replicated_model.h"

#include <algorithm>

#include "firesteel/distributed/batch_weight.h"
#include "firesteel/distributed/ranks.h"
#include "firesteel/distributed/step_context.h"
#include "firesteel/parallel/ranks/gradient_hooks.h"
#include "firesteel/parallel/ranks/reducer.h"
#include "firesteel/parallel/ranks/weak_tensor.h"

namespace firesteel::detail {
namespace {

TensorSet& averaged_parameters() {
  static TensorSet parameters;
  return parameters;
}

/// The parameters' hooks own it, so it holds them weakly.
class BackwardAverager : public std::enable_shared_from_this<BackwardAverager> {
 public:
  explicit BackwardAverager(at::TensorList parameters)
      : parameters_(parameters.begin(), parameters.end()) {}

  void gradient_came(size_t index) {
    if (StepContext::current().is_reduced || !has_peers()) return;
    const std::scoped_lock lock(mutex_);
    if (pass_.expired()) {
      // Autograd drops the callback if the pass fails, and the next pass then begins anew.
      const auto token = std::make_shared<bool>();
      pass_ = token;
      reducer_.begin(living(), distributed::batch_weight());
      after_backward([self = shared_from_this(), token] { self->finish(); });
    }
    reducer_.ready(parameters_[index].lock());
  }

 private:
  void finish() {
    pass_.reset();
    const double weight = distributed::batch_weight();
    reducer_.finish(living(), weight, weight);
  }

  std::vector<at::Tensor> living() const {
    std::vector<at::Tensor> found;
    for (const WeakTensor& weak : parameters_) {
      if (at::Tensor parameter = weak.lock(); parameter.defined()) {
        found.push_back(std::move(parameter));
      }
    }
    return found;
  }

  std::vector<WeakTensor> parameters_;
  GradientReducer reducer_;
  std::mutex mutex_;
  std::weak_ptr<bool> pass_;
};

}  // namespace

void average_gradients_of(at::TensorList parameters) {
  std::vector<at::Tensor> fresh;
  for (const at::Tensor& parameter : parameters) {
    if (!parameter.is_floating_point() && !parameter.is_complex()) continue;
    if (averaged_parameters().insert(parameter)) fresh.push_back(parameter);
  }
  const auto averager = std::make_shared<BackwardAverager>(fresh);
  for (size_t index = 0; index < fresh.size(); ++index) {
    on_gradient(fresh[index], [averager, index] {
      averager->gradient_came(index);
      return true;
    });
  }
}

bool has_averaged_gradients(at::TensorList parameters) {
  return std::ranges::any_of(
      parameters, [](const at::Tensor& one) { return averaged_parameters().contains(one); });
}

}  // namespace firesteel::detail
