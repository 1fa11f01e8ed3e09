#include "firesteel/amp/grad_scaler.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <limits>

#include "firesteel/amp/guarded_step.h"
#include "firesteel/core/error.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/graph/watch/operator_watch.h"
#include "firesteel/optim/gradients.h"
#include "firesteel/optim/optimizer_ref.h"
#include "firesteel/optim/ties.h"

namespace firesteel {
namespace {

bool is_usable_scale(double scale) {
  return scale >= 1 && scale <= std::numeric_limits<float>::max();
}

}  // namespace

GradScaler::GradScaler(GradScalerOptions options) : options_(options), scale_(options.init_scale) {
  const auto require = [](bool holds, std::string_view wanted, double got) {
    if (!holds) detail::fail("GradScaler", "expected ", wanted, ", got ", got);
  };
  require(is_usable_scale(scale_), "a finite init_scale of at least 1", scale_);
  require(options.growth_factor > 1, "a growth_factor above 1", options.growth_factor);
  require(options.backoff_factor > 0 && options.backoff_factor < 1,
          "a backoff_factor between 0 and 1", options.backoff_factor);
  require(options.growth_interval > 0, "a growth_interval of at least 1",
          static_cast<double>(options.growth_interval));
}

at::Tensor GradScaler::scale(const at::Tensor& loss) const {
  // The default scale is itself too large for half.
  const at::Tensor wide = loss.scalar_type() == at::kHalf ? loss.to(at::kFloat) : loss;
  return next_scale_.defined() ? wide * next_scale_.to(loss.device()) : wide * scale_;
}

GradScaler::FiniteCheck* GradScaler::find(const Optimizer& optimizer) {
  const auto found = std::ranges::find(checks_, &optimizer, &FiniteCheck::optimizer);
  return found == checks_.end() ? nullptr : &*found;
}

void GradScaler::unscale(Optimizer& optimizer) {
  if (find(optimizer) != nullptr) {
    detail::fail("GradScaler::unscale", "these gradients are unscaled already; call update first");
  }
  const at::NoGradGuard no_grad;
  auto lists = detail::gradient_lists(parameters_of(optimizer));
  for (auto& list : lists) {
    for (at::Tensor& gradient : list) {
      if (gradient.is_complex()) gradient = at::view_as_real(gradient);
    }
  }
  if (std::ranges::any_of(lists, [](const auto& list) { return list[0].dtype() == at::kHalf; })) {
    detail::fail("GradScaler::unscale",
                 "expected float32 parameters, got half ones, whose unscaled",
                 " gradients would underflow; keep the model in float32 and let autocast cast it, "
                 "or train with .scaler = false");
  }
  at::Tensor any;
  for (const auto& list : lists) {
    const auto options = list[0].options().dtype(at::kFloat);
    at::Tensor found = at::zeros({}, options);
    at::_amp_foreach_non_finite_check_and_unscale_(list, found,
                                                   at::scalar_tensor(1 / scale_, options));
    any = any.defined() ? at::maximum(any, found.to(any.device())) : found;
  }
  checks_.push_back({.optimizer = &optimizer, .found = any});
}

bool GradScaler::FiniteCheck::read() {
  const detail::ActivityScope by_design(detail::ActivityScope::other);
  if (!overflowed) overflowed = found.defined() && found.item<float>() != 0;
  return *overflowed;
}

bool GradScaler::overflowed(Optimizer& optimizer) {
  if (find(optimizer) == nullptr) unscale(optimizer);
  return find(optimizer)->read();
}

bool GradScaler::step(Optimizer& optimizer) {
  detail::drop_repeats(optimizer);
  // A watch would take a step that the device skips for training, as a scheduler's audit does.
  const auto guarded = detail::OperatorWatch::is_any_looking()
                           ? nullptr
                           : detail::GuardedStep::launch(*this, optimizer);
  const bool skip = guarded ? !guarded->finish() : overflowed(optimizer);
  if (std::exchange(find(optimizer)->stepped, true)) {
    detail::fail("GradScaler::step", "this optimizer has stepped already; call update first");
  }
  if (!skip && !guarded) optimizer.step();
  return !skip;
}

void GradScaler::update() {
  if (checks_.empty()) {
    detail::fail("GradScaler::update", "no gradients were checked; call step first");
  }
  auto checks = std::exchange(checks_, {});
  const bool overflowed = std::ranges::any_of(checks, &FiniteCheck::read);
  const double next = scale_after(overflowed);
  clean_updates_ =
      overflowed || clean_updates_ + 1 >= options_.growth_interval ? 0 : clean_updates_ + 1;
  if (!is_usable_scale(next)) {
    detail::fail("GradScaler::update", "the gradients overflow even at a loss scale of ", scale_,
                 ", which cannot fall below 1. The loss or the gradients are infinite or NaN by",
                 " themselves: check the data and the learning rate, or use bf16, which has the",
                 " range of float32");
  }
  scale_ = next;
}

double GradScaler::scale_after(bool overflowed) const {
  if (overflowed) return scale_ * options_.backoff_factor;
  const double grown = scale_ * options_.growth_factor;
  return clean_updates_ + 1 >= options_.growth_interval && is_usable_scale(grown) ? grown : scale_;
}

Dict GradScaler::state_dict() const {
  return {{"scale", scale_}, {"clean_updates", clean_updates_}};
}

void GradScaler::load_state_dict(const Dict& state) {
  const auto scale = state.get<double>("scale");
  if (!is_usable_scale(scale)) {
    detail::fail("GradScaler::load_state_dict", "expected a finite scale of at least 1, got ",
                 scale);
  }
  clean_updates_ = state.get<int64_t>("clean_updates");
  scale_ = scale;
  checks_.clear();
}

}  // namespace firesteel
