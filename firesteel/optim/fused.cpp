#include "firesteel/optim/fused.h"

#include "firesteel/devices/backend.h"
#include "firesteel/optim/fused_update.h"
#include "firesteel/optim/gradients.h"
#include "firesteel/optim/optimizer_ref.h"

namespace firesteel {
namespace {

bool can_fuse(const at::Tensor& parameter) {
  return parameter.grad().defined() && parameter.grad().layout() == at::kStrided &&
         parameter.is_floating_point() && parameter.is_non_overlapping_and_dense() &&
         detail::has_backend(parameter.device().type());
}

// LibTorch's `Base` steps the parameters that the fused kernels cannot take.
template <class Base>
void fused_step(Base& optimizer, detail::UpdateRule rule) {
  bool has_others = false;
  const detail::FusedUpdate update(optimizer, rule, [&](const at::Tensor& parameter) {
    const bool is_fused = can_fuse(parameter);
    has_others |= !is_fused && parameter.grad().defined();
    return is_fused;
  });
  update.launch();
  update.count_step();
  if (!has_others) return;
  std::vector<at::Tensor> fused = parameters_of(optimizer);
  std::erase_if(fused, std::not_fn(can_fuse));
  const detail::GradientsSetAside stepped(std::move(fused));
  optimizer.Base::step();
}

template <class Base, class Fused>
at::Tensor step_after_closure(Fused& optimizer, detail::UpdateRule rule,
                              const torch::optim::Optimizer::LossClosure& closure) {
  at::Tensor loss;
  if (closure) {
    const at::AutoGradMode with_grad(true);
    loss = closure();
  }
  optimizer.step_widened(optimizer, [&] { fused_step<Base>(optimizer, rule); });
  return loss;
}

}  // namespace

at::Tensor SGD::step(LossClosure closure) {
  return step_after_closure<torch::optim::SGD>(*this, detail::UpdateRule::sgd, closure);
}

at::Tensor Adam::step(LossClosure closure) {
  return step_after_closure<torch::optim::Adam>(*this, detail::UpdateRule::adam, closure);
}

at::Tensor AdamW::step(LossClosure closure) {
  return step_after_closure<torch::optim::AdamW>(*this, detail::UpdateRule::adamw, closure);
}

at::Tensor Adagrad::step(LossClosure closure) {
  return step_after_closure<torch::optim::Adagrad>(*this, detail::UpdateRule::adagrad, closure);
}

}  // namespace firesteel
