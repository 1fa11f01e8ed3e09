#pragma once

#include "firesteel/train/forward/forward.h"
#include "firesteel/train/forward/parts.h"

namespace firesteel {

struct PredictorOptions {
  AmpMode amp_mode = AmpMode::off;
  /// The modules that a model which is a lambda calls. Inputs go to their device, and their modes
  /// are checked in each call.
  std::vector<ModuleRef> modules{};
  /// Refuses a model that is in training mode. Turn it off for Monte Carlo dropout, or for a
  /// function that changes a tensor of its own.
  bool check_mode = true;
  /// Records the call once for each shape of its inputs, and then replays it. By default it is on
  /// for an exported model, and else off.
  OptionalFlag<false> capture{};
  /// Stores the model's weights and the inputs of four dimensions with their channels last. The
  /// weights are changed when the predictor is made.
  bool channels_last = false;
  /// On the CPU, a call keeps the memory that it frees, and uses Firesteel's kernels.
  bool tune_cpu = true;
  /// How many threads a call's CPU operators use; by default, as many as the calling thread's do.
  std::optional<int> threads{};
};

namespace detail {

/// The untyped part of a Predictor. Copies share their state.
class FIRESTEEL_API PredictionCore {
 public:
  PredictionCore(ModelView model, PredictorOptions options);

  /// Runs `forward`, or a replay of it. Any number of threads may call it at once.
  Prediction call(Parts& inputs, ForwardPass forward) const;

 private:
  class Shared;
  std::shared_ptr<Shared> shared_;
};

}  // namespace detail

/// Calls a model for its results alone: with no gradients, with Firesteel's kernels, and from any
/// number of threads at once. The model is an `nn::Module`, an exported model, a `jit::Module` or
/// any callable. It must be in evaluation mode, since a predictor never changes the mode that other
/// threads may rely on. Each call reads the weights as they are then. Copies share their state.
template <class Model>
class Predictor {
 public:
  template <class Given>
    requires(!std::same_as<std::remove_cvref_t<Given>, Predictor>)
  explicit Predictor(Given&& model, PredictorOptions options = {})
      : model_(std::make_shared<Model>(detail::hold(std::forward<Given>(model)))),
        core_(detail::view_of(*model_), std::move(options)) {}

  /// Returns what the model's `forward` does. Tensors among `inputs` are moved to its device.
  template <class... Inputs>
  auto operator()(const Inputs&... inputs) const {
    return detail::call_in_parts(
        std::tuple<std::decay_t<const Inputs&>...>(inputs...),
        [this](const auto& given) { return detail::detached(this->call_model(given)); },
        [this](detail::Parts& parts, detail::ForwardPass pass) { return core_.call(parts, pass); });
  }

 private:
  template <class Inputs>
  auto call_model(const Inputs& inputs) const {
    if constexpr (std::same_as<Model, torch::jit::Module>) {
      return tensor_in(detail::call_script(*model_, inputs));
    } else if constexpr (std::same_as<Model, std::shared_ptr<torch::jit::Module>>) {
      return tensor_in(detail::call_script(**model_, inputs));
    } else {
      static_assert(detail::TakesAll<Model, Inputs>,
                    "a Predictor must be called with the arguments of its model's forward");
      return detail::call_with_all(*model_, inputs);
    }
  }

  static at::Tensor tensor_in(const c10::IValue& output) {
    if (output.isTensor()) return output.toTensor();
    detail::fail("Predictor", "expected the jit::Module to return a tensor, got a ",
                 output.tagKind(), "; give a lambda that calls it and takes the result apart");
  }

  std::shared_ptr<Model> model_;
  detail::PredictionCore core_;
};

template <class Given>
Predictor(Given&&) -> Predictor<decltype(detail::hold(std::declval<Given>()))>;
template <class Given>
Predictor(Given&&, PredictorOptions) -> Predictor<decltype(detail::hold(std::declval<Given>()))>;
template <class Model>
Predictor(Predictor<Model>) -> Predictor<Model>;

}  // namespace firesteel
