#pragma once

#include <optional>
#include <utility>

#include "firesteel/checkpoint/modules/module_state.h"

namespace firesteel {
namespace distributed {

struct AutoModelOptions {
  /// By default, a model on the CPU moves to `distributed::device()`, and any other stays.
  std::optional<c10::Device> device;
  /// Makes its batch norms train on the statistics of all ranks' samples.
  bool sync_bn = false;
};

}  // namespace distributed

namespace detail {

FIRESTEEL_API void replicate(const ModuleRef& model, const distributed::AutoModelOptions& options);

}  // namespace detail

namespace distributed {

/// Moves `model` to this rank's device, gives it rank 0's weights and buffers, and returns it. From
/// then on, every backward pass leaves the mean of all ranks' gradients in its parameters. The
/// supervised trainer needs it only for `sync_bn`.
template <class Model>
Model auto_model(Model&& model, const AutoModelOptions& options = {}) {
  detail::replicate(ModuleRef(model), options);
  return std::forward<Model>(model);
}

}  // namespace distributed
}  // namespace firesteel
