#include <cmath>

#include "firesteel/backends/xla/aten/draft.h"
#include "firesteel/backends/xla/ops/support/families.h"

namespace firesteel::detail::xla {
namespace {

using Mutables = const std::vector<Mutable>&;

double rest_of_one(double share) { return 1 - share; }
double logarithm_of(double beta) { return std::log(beta); }

// What the fused optimizers share. With `found_inf` set, nothing changes.
class FusedStep {
 public:
  FusedStep(Mutables parameters, Mutables grads, const Promotable& rate, bool maximize,
            Lazy grad_scale, const Lazy& found_inf)
      : dtype_(parameters.empty() ? c10::kFloat : opmath(parameters[0].get().dtype())),
        grads_(grads),
        rate_(rate.boxed().isDouble() ? number("lr", rate.boxed().toDouble())
                                      : reshape(rate.to(dtype_), {})),
        maximize_(maximize),
        grad_scale_(std::move(grad_scale)),
        skips_(found_inf.defined() ? reshape(found_inf, {}) == 1 : Lazy()) {
    require(parameters.size() == grads.size(), "one gradient for each parameter");
  }

  Lazy number(std::string_view name, double value, RateFormula formula = nullptr) const {
    return rate_input(name, value, dtype_, formula);
  }
  Lazy scalar(const Lazy& value) const { return reshape(value, {}).to(dtype_); }
  const Lazy& rate() const { return rate_; }

  Lazy gradient(size_t i) const {
    Lazy grad = widen(grads_[i].get());
    if (grad_scale_.defined()) {
      grad = grad / scalar(grad_scale_);
      store(grads_[i], grad);
    }
    return maximize_ ? -grad : grad;
  }

  void store(const Mutable& target, const Lazy& value) const {
    target.set(skips_.defined() ? where(skips_, widen(target.get()), value) : value);
  }

 private:
  ScalarType dtype_;
  const std::vector<Mutable>& grads_;
  Lazy rate_;
  bool maximize_;
  Lazy grad_scale_;
  Lazy skips_;
};

void sgd_step(Mutables parameters, Mutables grads, Mutables velocities, double weight_decay,
              double momentum, Promotable rate, double dampening, bool nesterov, bool maximize,
              bool is_first, Arg grad_scale, Arg found_inf) {
  require(velocities.empty() || velocities.size() == parameters.size(), "state for each parameter");
  const FusedStep step(parameters, grads, rate, maximize, grad_scale, found_inf);
  const Lazy decay = step.number("weight_decay", weight_decay);
  const Lazy kept = step.number("momentum", momentum);
  const Lazy taken = step.number("dampening", dampening, rest_of_one);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Lazy p = widen(parameters[i].get());
    Lazy g = weight_decay == 0 ? step.gradient(i) : step.gradient(i) + decay * p;
    if (!velocities.empty()) {
      const Lazy velocity = is_first ? g : kept * widen(velocities[i].get()) + taken * g;
      step.store(velocities[i], velocity);
      g = nesterov ? g + kept * velocity : velocity;
    }
    step.store(parameters[i], p - step.rate() * g);
  }
}

template <bool kDecoupled>
void adam_step(Mutables parameters, Mutables grads, Mutables means, Mutables squares,
               Mutables maxima, const Lazies& counts, Promotable rate, double beta1, double beta2,
               double weight_decay, double eps, bool amsgrad, bool maximize, Arg grad_scale,
               Arg found_inf) {
  const size_t size = parameters.size();
  require(means.size() == size && squares.size() == size && counts.size() == size &&
              (!amsgrad || maxima.size() == size),
          "state for each parameter");
  const FusedStep step(parameters, grads, rate, maximize, grad_scale, found_inf);
  const Lazy share1 = step.number("beta1", beta1, rest_of_one);
  const Lazy share2 = step.number("beta2", beta2, rest_of_one);
  const Lazy kept2 = step.number("beta2", beta2);
  const Lazy floor = step.number("eps", eps);
  const Lazy decay = kDecoupled ? 1 - step.rate() * step.number("weight_decay", weight_decay)
                                : step.number("weight_decay", weight_decay);
  Lazy stride;
  Lazy inverse_root;
  for (size_t i = 0; i < size; ++i) {
    if (i == 0 || counts[i].node() != counts[i - 1].node()) {
      // 1 - beta^t, in a form that float32 keeps precise for a beta near 1.
      const auto correction = [&](const char* name, double beta) {
        return -expm1(step.scalar(counts[i]) * step.number(name, beta, logarithm_of));
      };
      stride = step.rate() / correction("beta1", beta1);
      inverse_root = rsqrt(correction("beta2", beta2));
    }
    Lazy p = widen(parameters[i].get());
    Lazy g = step.gradient(i);
    if (kDecoupled) p = p * decay;
    if (!kDecoupled && weight_decay != 0) g = g + decay * p;
    const Lazy old_mean = widen(means[i].get());
    const Lazy mean = old_mean + share1 * (g - old_mean);
    Lazy spread = kept2 * widen(squares[i].get()) + share2 * g * g;
    step.store(means[i], mean);
    step.store(squares[i], spread);
    if (amsgrad) {
      spread = maximum(spread, widen(maxima[i].get()));
      step.store(maxima[i], spread);
    }
    step.store(parameters[i], p - stride * mean / (sqrt(spread) * inverse_root + floor));
  }
}

void adagrad_step(Mutables parameters, Mutables grads, Mutables sums, const Lazies& counts,
                  Promotable rate, double rate_decay, double weight_decay, double eps,
                  bool maximize, Arg grad_scale, Arg found_inf) {
  require(sums.size() == parameters.size() && counts.size() == parameters.size(),
          "state for each parameter");
  const FusedStep step(parameters, grads, rate, maximize, grad_scale, found_inf);
  const Lazy slowing = step.number("lr_decay", rate_decay);
  const Lazy decay = step.number("weight_decay", weight_decay);
  const Lazy floor = step.number("eps", eps);
  for (size_t i = 0; i < parameters.size(); ++i) {
    const Lazy p = widen(parameters[i].get());
    const Lazy g = weight_decay == 0 ? step.gradient(i) : step.gradient(i) + decay * p;
    const Lazy sum = widen(sums[i].get()) + g * g;
    step.store(sums[i], sum);
    step.store(parameters[i], p - step.rate() / (1 + (step.scalar(counts[i]) - 1) * slowing) * g /
                                      (sqrt(sum) + floor));
  }
}

void unscale_and_check(Mutables grads, const Mutable& found_inf, Arg inverse_scale) {
  Lazy found = reshape(found_inf.get(), {});
  for (const Mutable& grad : grads) {
    const Lazy scaled = widen(grad.get());
    found = where(reduce_min(is_finite(scaled), all_dims(scaled)), found, 1);
    grad.set(scaled * reshape(inverse_scale, {}).to(scaled.dtype()));
  }
  found_inf.set(found);
}

Lazy update_scale(Arg scale, const Mutable& streak, Arg found_inf, Number growth, Number backoff,
                  int64_t interval) {
  const Lazy overflowed = reshape(found_inf, {}) != 0;
  const Lazy clean = reshape(streak.get(), {}) + 1;
  const Lazy grows = clean == Scalar(interval);
  streak.set(where(overflowed | grows, 0, clean));
  return where(overflowed, scale * backoff,
               where(grows & is_finite(scale * growth), scale * growth, scale));
}

}  // namespace

void lower_optimizers(Lowerings& ops) {
  ops.add({"_fused_sgd_", "_fused_sgd_.tensor_lr"}, sgd_step);
  ops.add({"_fused_adam_", "_fused_adam_.tensor_lr"}, adam_step<false>);
  ops.add({"_fused_adamw_", "_fused_adamw_.tensor_lr"}, adam_step<true>);
  ops.add({"_fused_adagrad_", "_fused_adagrad_.tensor_lr"}, adagrad_step);
  ops.add("_amp_foreach_non_finite_check_and_unscale_", unscale_and_check);
  ops.add("_amp_update_scale_", update_scale);
}

}  // namespace firesteel::detail::xla
