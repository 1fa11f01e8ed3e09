#pragma once

#include <torch/nn/module.h>
#include <torch/nn/pimpl.h>

#include <concepts>
#include <functional>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "firesteel/core/value.h"

namespace torch::jit {
struct Module;
}

namespace firesteel {

/// Any module, as an argument: a holder, a shared_ptr, a `jit::Module`, or a bare `nn::Module`,
/// which is borrowed unless a shared_ptr owns it.
class FIRESTEEL_API ModuleRef {
 public:
  ModuleRef(torch::nn::Module& module);
  ModuleRef(const torch::jit::Module& module);
  template <std::derived_from<torch::nn::Module> T>
  ModuleRef(const std::shared_ptr<T>& module) : ModuleRef(require(module.get())) {
    module_ = module;
  }
  template <class T>
  ModuleRef(const torch::nn::ModuleHolder<T>& module) : ModuleRef(module.ptr()) {}

  /// One of the two is null.
  torch::nn::Module* module() const { return module_.get(); }
  torch::jit::Module* script() const { return script_.get(); }

 private:
  static torch::nn::Module& require(torch::nn::Module* module);

  std::shared_ptr<torch::nn::Module> module_;
  std::shared_ptr<torch::jit::Module> script_;
};

/// The parameters and buffers by name, without those that `TransientBuffers` marks. They are
/// detached, and share the module's memory.
FIRESTEEL_API Dict state_dict(const ModuleRef& module);
FIRESTEEL_API Dict state_dict(const torch::nn::Module& module);

struct LoadOptions {
  /// Throws if a tensor is missing, unexpected or of another shape. If false, whatever fits is
  /// loaded and the LoadReport lists the rest; it then throws only if nothing fits.
  bool strict = true;
  /// From a name in the state to the module's. An empty result leaves the entry out.
  std::function<std::string(const std::string&)> rename;
  /// Submodules or tensors that keep their values, whatever the state has for them: a new head,
  /// say.
  std::vector<std::string> skip;
  /// Where the weights are, in a state that holds more: keys and a prefix, joined by dots, as in
  /// "state_dict.ema". All else is left out. By default they are looked for.
  std::string under;
};

struct LoadReport {
  struct Misfit {
    std::string name;
    std::string expected;  ///< As in "Float [3, 4]".
    std::string got;
  };

  std::vector<std::string> missing;     ///< In the module, and not in the state.
  std::vector<std::string> unexpected;  ///< In the state, and not in the module.
  std::vector<Misfit> misshapen;
  std::string under;  ///< Where the weights were found. It is empty for the top of the state.

  bool ok() const { return missing.empty() && unexpected.empty() && misshapen.empty(); }
};

FIRESTEEL_API std::ostream& operator<<(std::ostream& out, const LoadReport& report);

/// Copies `state` into the module's own tensors, converting to their device and type, so optimizers
/// and tied weights stay valid. Tied weights need only one of their names. The weights may lie
/// under a key or a prefix, if only one place fits. A number that the module's type cannot hold is
/// an error. If it throws, nothing has changed.
FIRESTEEL_API LoadReport load_state_dict(const ModuleRef& module, const Dict& state,
                                         const LoadOptions& options = {});

}  // namespace firesteel
