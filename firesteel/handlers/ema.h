#pragma once

#include <memory>

#include "firesteel/checkpoint/modules/module_state.h"
#include "firesteel/engine/engine_base.h"

namespace firesteel {

/// What becomes of the averaged model's buffers, such as batch norm's statistics.
enum class EMABuffers : uint8_t {
  copy,       ///< They are the trained model's.
  update,     ///< They are averaged like parameters, except that whole numbers are copied.
  ema_train,  ///< They are left alone, and the averaged model is in training mode to gather its
              ///< own.
};

struct EMAOptions {
  /// The share of the trained model in each update: 1 - decay.
  double momentum = 0.0002;
  /// The first update's momentum, which goes in a line to `momentum` in `warmup_iters` updates.
  std::optional<double> momentum_warmup;
  int64_t warmup_iters = 0;
  EMABuffers handle_buffers = EMABuffers::copy;
};

namespace detail {

/// A deep copy, made without using up random numbers.
FIRESTEEL_API std::shared_ptr<torch::nn::Module> clone_module(const torch::nn::Module& module);

/// What an EMAHandler has, whatever the type of its model.
class FIRESTEEL_API ModelAverage {
 public:
  ModelAverage(const ModuleRef& model, const ModuleRef& ema_model, const EMAOptions& options);

  /// Updates on each of these events, and saves the average with the engine's state. The average
  /// starts from the weights that the run starts with, unless you have changed it since it was
  /// made.
  void attach(EngineBase& engine, const EventSet& on = events::optimizer_stepped) const;
  /// One update, for a loop with no engine.
  void operator()() const;

  /// The momentum that the next update will use.
  double momentum() const;
  /// Replaces `EMAOptions::momentum`, as a scheduler might.
  void set_momentum(double momentum) const;

  Dict state_dict() const;
  void load_state_dict(const Dict& state) const;

 private:
  struct Tensors;
  std::shared_ptr<Tensors> tensors_;
};

}  // namespace detail

/// Keeps `ema = (1 - momentum) * ema + momentum * model` in a second model, which starts as a copy
/// of the first. 16-bit weights are averaged in float32. `Model` is a module holder, a shared_ptr
/// to a module or a `jit::Module`. Copies share their state.
template <class Model>
class EMAHandler : public detail::ModelAverage {
 public:
  /// For a model that can be cloned, as LibTorch's own modules can.
  explicit EMAHandler(const Model& model, const EMAOptions& options = {})
      : EMAHandler(model, clone(model), options) {}
  /// For any other: `ema_model` is a second instance of the same architecture.
  EMAHandler(const Model& model, Model ema_model, const EMAOptions& options)
      : ModelAverage(model, ema_model, options), ema_model_(std::move(ema_model)) {}

  Model ema_model() const { return ema_model_; }

 private:
  static Model clone(const Model& model) {
    if constexpr (requires { model.deepcopy(); }) {
      return model.deepcopy();
    } else {
      using Contained = std::remove_cvref_t<decltype(*model)>;
      return std::dynamic_pointer_cast<Contained>(detail::clone_module(*ModuleRef(model).module()));
    }
  }

  Model ema_model_;
};

}  // namespace firesteel
