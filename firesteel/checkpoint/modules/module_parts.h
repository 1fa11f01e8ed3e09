#pragma once

// Reads and sets a module's tensors and modes, whether it is an nn::Module or a jit::Module.

#include "firesteel/checkpoint/modules/module_state.h"

namespace firesteel::detail {

/// The module's own tensors, not detached.
Dict parameters_by_name(const ModuleRef& module);
Dict buffers_by_name(const ModuleRef& module);
/// The parameters, and then the buffers.
Dict tensors_by_name(const ModuleRef& module);

/// The names of the buffers that `TransientBuffers` marks.
std::vector<std::string> transient_buffers(const ModuleRef& module);
/// What loading `state` must fill: all tensors but the transient buffers that it lacks.
Dict tensors_to_load(const ModuleRef& module, const Dict& state);

/// The names of the submodules that are in evaluation mode. The module's own name is empty.
std::vector<std::string> evaluating_modules(const ModuleRef& module);
void set_evaluating_modules(const ModuleRef& module, const std::vector<std::string>& names);

/// The names of the parameters that require no gradient.
std::vector<std::string> frozen_parameters(const ModuleRef& module);
void set_frozen_parameters(const ModuleRef& module, const std::vector<std::string>& names);
/// As the two above, for a Dict of parameters in place of a module.
std::vector<std::string> frozen_among(const Dict& parameters);
void set_frozen_among(const Dict& parameters, const std::vector<std::string>& names);

}  // namespace firesteel::detail
