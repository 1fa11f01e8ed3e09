#include "firesteel/train/capture/step_body.h"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>

#include "firesteel/distributed/step_context.h"
#include "firesteel/optim/gradients.h"

namespace firesteel::detail::capture {

std::vector<at::Tensor> StepBody::run(at::TensorList inputs, Prediction& made,
                                      bool finds_leaves) const {
  const ContextScope reduced(&StepContext::is_reduced, true);
  const GradientsSetAside earlier(watch.leaves());
  auto tensors = batch.tensors;
  const auto* next = inputs.begin();
  for (at::Tensor& tensor : tensors) {
    if (tensor.defined()) tensor = *next++;
  }
  made = forward(tensors);
  made.parts.tensors.push_back(made.count ? std::move(made.count->tensor) : at::Tensor());
  at::Tensor loss = with_early_gradients(made.loss, *optimizer);
  if (!loss.defined() || loss.numel() != 1 || !loss.requires_grad()) {
    GradientAccumulator(optimizer).backward(loss);  // It throws, and says which.
  }
  std::vector<at::Tensor> outputs{std::exchange(made.loss, {}).detach()};
  for (at::Tensor& part : made.parts.tensors) outputs.push_back(std::move(part));
  if (has_scale) loss = (loss.scalar_type() == at::kHalf ? loss.to(at::kFloat) : loss) * *next;
  if (const int64_t steps = settings.accumulation_steps; steps > 1) {
    loss = loss * (1 / static_cast<double>(steps));
  }
  // Of the leaves that the watch does not know, those that outlive the pass are parameters.
  std::vector<std::pair<WeakLeaf, at::Tensor>> reached;
  for (const WeakLeaf& leaf : finds_leaves ? leaves_under(loss) : std::vector<WeakLeaf>()) {
    if (watch.knows(leaf)) continue;
    reached.emplace_back(leaf, std::move(at::Tensor(leaf.lock()).mutable_grad()));
  }
  const auto give_back = c10::make_scope_exit([&] {
    for (auto& [leaf, gradient] : reached) {
      if (auto alive = leaf.lock())
        at::Tensor(std::move(alive)).mutable_grad() = std::move(gradient);
    }
  });
  std::exchange(loss, {}).backward();
  for (const auto& entry : reached) watch.adopt(entry.first);
  for (const at::Tensor& leaf : watch.leaves()) outputs.push_back(leaf.grad());
  return outputs;
}

at::TensorList StepBody::gradients_in(at::TensorList outputs) const {
  return outputs.slice(outputs.size() - watch.leaves().size());
}

void StepBody::apply(const FusedUpdate& update, at::TensorList outputs,
                     at::TensorList numbers) const {
  const GradientsSetAside earlier(watch.leaves());
  const at::TensorList gradients = gradients_in(outputs);
  for (size_t i = 0; i < gradients.size(); ++i) watch.leaves()[i].mutable_grad() = gradients[i];
  clip_gradients(settings, *optimizer);
  update.launch(numbers);
}

}  // namespace firesteel::detail::capture
