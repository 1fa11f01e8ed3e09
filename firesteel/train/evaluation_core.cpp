#include "firesteel/train/evaluation_core.h"

#include "firesteel/train/data_parallel.h"
#include "firesteel/train/determinism.h"

namespace firesteel::detail {

EvaluationCore::EvaluationCore(ModelView model, std::optional<c10::Device> device, AmpMode amp_mode,
                               bool deterministic)
    : model_(std::move(model)),
      wanted_(device),
      amp_mode_(amp_mode),
      deterministic_(deterministic) {
  find_device();
}

void EvaluationCore::attach(EngineBase& engine) const { share_evaluation(engine, model_); }

void EvaluationCore::find_device() {
  device_ = model_.find_device("create_supervised_evaluator", wanted_);
}

std::optional<c10::Device> EvaluationCore::device(const StateBase& state) {
  if (state.iteration <= 1) find_device();
  return device_;
}

void EvaluationCore::step(const at::Tensor& input, c10::function_ref<void()> forward) const {
  const at::NoGradGuard no_grad;
  const EvaluationMode mode(model_);
  std::optional<DeterministicScope> deterministic;
  if (deterministic_) deterministic.emplace();
  std::optional<Autocast> autocast;
  if (amp_mode_ != AmpMode::off) {
    autocast.emplace(device_.value_or(input.defined() ? input.device() : c10::kCPU), amp_mode_);
  }
  forward();
}

}  // namespace firesteel::detail
