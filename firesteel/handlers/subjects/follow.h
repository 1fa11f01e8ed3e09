#pragma once

#include <ATen/core/Tensor.h>

#include <functional>
#include <string>
#include <vector>

#include "firesteel/checkpoint/modules/module_state.h"
#include "firesteel/engine/engine_base.h"

namespace firesteel::detail {

/// The optimizers whose steps a handler, such as a scheduler or an average, reacts to. With both
/// members empty, it reacts to every optimizer.
struct Subject {
  std::function<bool(const torch::optim::Optimizer&)> is_stepped_by;
  std::function<std::vector<at::Tensor>()> parameters;
};

/// The optimizers that train a parameter of `model`.
Subject subject_of(const ModuleRef& model);

/// As `engine.on`, but ignores the events of optimizers outside `subject`, and its filters do not
/// count them. If `on` holds `optimizer_stepped` and a step trains the subject without firing that
/// event, the run throws, since the handler `who` would never be called.
void follow(EngineBase& engine, const EventSet& on, const Subject& subject, const std::string& who,
            const std::function<void(EngineBase&)>& action);

/// Runs `action` when a new run starts, and not when an earlier one goes on.
void on_new_run(EngineBase& engine, std::function<void()> action, const std::string& who);

/// Whether the run that is starting was asked to `restart`, after an earlier one.
bool is_restarting(const EngineBase& engine);

/// Changes when any tensor of the module is written to.
int64_t version_of(const ModuleRef& module);

}  // namespace firesteel::detail
