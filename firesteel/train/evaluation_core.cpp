#include "firesteel/train/evaluation_core.h"

#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <list>

#include "firesteel/engine/access.h"
#include "firesteel/graph/watch/tensor_watch.h"
#include "firesteel/train/data_parallel.h"
#include "firesteel/train/determinism.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kEvaluator = "create_supervised_evaluator";

// Looks for what a module does only in training mode.
class ModeWatch final : public TensorWatch {
 public:
  ModeWatch() : TensorWatch(keep_all) {}

  /// With `any_write`, a change of any tensor but the inputs is such a sign too.
  std::string sign_of_training(at::TensorList inputs, bool any_write) const {
    const StorageSet of_batch = storages_of(inputs);
    const std::vector<Use> written = writes();
    if (std::ranges::any_of(written, &Use::is_statistic))
      return "updates the running statistics of a norm";
    for (const Use& use : written) {
      if (!any_write || !dropout_.empty() || use.is_overwritten ||
          of_batch.contains(storage_id(use.tensor)))
        continue;
      return concat("changes a tensor of shape ", use.tensor.sizes());
    }
    return dropout_.empty() ? "" : concat("draws random masks in ", dropout_);
  }

 private:
  void before(const OperatorCall& call) override {
    TensorWatch::before(call);
    const auto is_set = [&](const char* name) {
      return call[name].isBool() && call[name].toBool();
    };
    const auto drops = [&](const char* name) {
      return call[name].isDouble() && call[name].toDouble() > 0;
    };
    const bool is_random =
        (is_set("train") &&
         (drops("p") || (drops("dropout") && call["num_layers"] != c10::IValue(1)))) ||
        drops("dropout_p") || (is_set("training") && call.has("generator"));
    if (is_random && dropout_.empty()) dropout_ = call.signature.name;
  }

  std::string dropout_;
};

ModelView view_of_module(const ModuleRef& module) {
  if (module.script() != nullptr) return {.script = *module.script()};
  return {.module = {std::make_shared<ModuleRef>(module), module.module()}};
}

}  // namespace

EvaluationCore::EvaluationCore(ModelView model, EvaluationSettings settings)
    : models_{std::move(model)}, settings_(std::move(settings)) {
  for (const ModuleRef& module : settings_.modules) models_.push_back(view_of_module(module));
  find_device();
}

void EvaluationCore::attach(EngineBase& engine) const {
  EngineAccess::loop(engine).evaluates = true;
  share_evaluation(engine, models_, sharing_);
}

void EvaluationCore::count_samples(const EngineBase& engine, const Parts& batch) {
  note_samples(engine, batch);
}

void EvaluationCore::find_device() {
  const std::optional<c10::Device> before = device_;
  device_ = models_[models_[0].is_callable() && models_.size() > 1 ? 1 : 0].find_device(
      kEvaluator, settings_.device);
  if (!sharing_ || device_ != before) sharing_ = choose_sharing(settings_.replicas, device_);
}

std::optional<c10::Device> EvaluationCore::device(const StateBase& state) {
  if (state.iteration <= 1) {
    find_device();
    checks_next_ = true;
  }
  return device_;
}

void EvaluationCore::step(at::TensorList inputs, c10::function_ref<void()> forward) {
  const at::NoGradGuard no_grad;
  // The last first, since a module may be part of an earlier one.
  std::list<EvaluationMode> modes;
  const auto restore = c10::make_scope_exit([&] {
    while (!modes.empty()) modes.pop_back();
  });
  for (const ModelView& model : models_) modes.emplace_back(model);
  std::optional<DeterministicScope> deterministic;
  if (settings_.deterministic) deterministic.emplace();
  std::optional<Autocast> autocast;
  if (settings_.amp_mode != AmpMode::off) {
    autocast.emplace(device_.value_or(inputs.empty() ? c10::kCPU : inputs[0].device()),
                     settings_.amp_mode);
  }
  if (!settings_.check_mode || !checks_next_) return forward();

  ModeWatch watch;
  forward();
  watch.stop();
  const std::string sign =
      watch.sign_of_training(inputs, models_.size() == 1 && models_[0].is_callable());
  checks_next_ = !sign.empty();
  if (sign.empty()) return;
  watch.undo();
  fail(kEvaluator, "the model ", sign,
       ", as modules do in training mode, and a function hides them from the evaluator;",
       " name them, as in {.modules = {model}}, or if that is meant, set .check_mode = false");
}

}  // namespace firesteel::detail
