#include "firesteel/handlers/checkpoint/unsaved.h"

#include <algorithm>
#include <set>

#include "firesteel/checkpoint/snapshot.h"
#include "firesteel/checkpoint/tracked_objects.h"
#include "firesteel/core/tensors/same_value.h"
#include "firesteel/engine/access.h"
#include "firesteel/handlers/subjects/step_audit.h"

namespace firesteel::detail {
namespace {

// What the step carries from one iteration to the next.
std::vector<TensorWatch::Use> carried_in(const EngineBase& engine, const TensorWatch& step,
                                         const TensorWatch* earlier) {
  std::vector<TensorWatch::Use> uses = step.uses();
  std::set<std::vector<int64_t>> shapes;
  StorageSet gradients;
  // The watch sees neither a replayed pass nor a fused kernel use these parameters.
  for (const OptimizerRef& optimizer : part_of<TrackedObjects>(engine)->optimizers) {
    for (const at::Tensor& parameter : parameters_of(*optimizer))
      gradients.insert(storage_id(parameter.grad()));
  }
  for (const TensorWatch::Use& use : uses) {
    if (!use.is_trainable()) continue;
    if (use.tensor.dim() > 0) shapes.insert(use.tensor.sizes().vec());
    gradients.insert(storage_id(use.tensor.grad()));
  }
  std::erase_if(uses, [&](const TensorWatch::Use& use) {
    const bool is_changed = (use.is_written && !use.is_overwritten) ||
                            (earlier != nullptr && earlier->has_made(use.tensor));
    const bool is_state =
        shapes.contains(use.tensor.sizes().vec()) && !gradients.contains(storage_id(use.tensor));
    return !is_changed || !(use.is_trainable() || use.is_statistic || is_state);
  });
  return uses;
}

}  // namespace

void refuse_unsaved_training(EngineBase& engine, const Dict& state) {
  const auto saved = std::make_shared<StorageSet>(storages_in(state));
  const auto is_saved = [saved](const at::Tensor& tensor) {
    return saved->contains(storage_id(tensor));
  };
  const auto audit = StepAudit::of(engine);
  audit->keep(
      [is_saved](const at::Tensor& tensor) { return tensor.requires_grad() && !is_saved(tensor); });
  audit->add([=](const EngineBase& self, const TensorWatch& step, const TensorWatch* earlier) {
    const std::vector<TensorWatch::Use> carried = carried_in(self, step, earlier);
    if (std::ranges::all_of(carried, is_saved, &TensorWatch::Use::tensor)) return;
    const Dict now = self.state_dict();
    saved->merge(storages_in(now));
    for (const TensorWatch::Use& use : carried) {
      // An object may save a copy of a tensor.
      const auto is_copy = [&](const at::Tensor& tensor) {
        return same_values(tensor, use.tensor);
      };
      if (is_saved(use.tensor) || std::ranges::any_of(distinct_tensors(now), is_copy)) {
        saved->insert(storage_id(use.tensor));
        continue;
      }
      step.undo();
      fail("save_and_resume", "the step changes ",
           use.is_trainable() ? "a parameter"
           : use.is_statistic ? "a norm's statistics"
                              : "a tensor",
           " of shape ", use.tensor.sizes(),
           " that no checkpoint would hold; name the model, the optimizer or the tensor in "
           ".objects,",
           " and give an optimizer of your own a save and a load");
    }
  });
}

}  // namespace firesteel::detail
