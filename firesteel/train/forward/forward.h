#pragma once

// The typed part of a supervised step: from x to y_pred, and on to the step's output.

#include "firesteel/train/forward/batch.h"
#include "firesteel/train/forward/outline.h"

namespace firesteel::detail {

template <class T>
concept TensorOrDict = std::same_as<T, at::Tensor> || std::same_as<T, Dict>;

template <class T>
inline constexpr bool kIsFixedInput = PlainValue<T>;
template <class T>
inline constexpr bool kIsFixedInput<std::vector<T>> = kIsFixedInput<T>;
template <class T, size_t kSize>
inline constexpr bool kIsFixedInput<std::array<T, kSize>> = kIsFixedInput<T>;
template <class... T>
inline constexpr bool kIsFixedInput<std::tuple<T...>> = (kIsFixedInput<T> && ...);
template <class A, class B>
inline constexpr bool kIsFixedInput<std::pair<A, B>> = kIsFixedInput<A> && kIsFixedInput<B>;

template <class X, class Y>
auto joined(const X& x, const Y& y) {
  if constexpr (TupleLike<X>) {
    return std::tuple_cat(x, std::tuple<Y>(y));
  } else {
    return std::tuple<X, Y>(x, y);
  }
}

template <class Model, class Arguments>
auto call_with_all(Model& model, const Arguments& arguments) {
  return std::apply([&](const auto&... parts) { return call_forward(model, parts...); }, arguments);
}

// A concept stops at the first answer, so a generic lambda is never tried with what it cannot take.
template <class Model, class X>
concept TakesInputs = can_spread<Model, X>();
template <class Model, class Both>
concept TakesAll = takes_elements<Model, Both>(std::make_index_sequence<std::tuple_size_v<Both>>());

/// Whether a model is called with `y` after `x`, to compute its loss. An evaluator does so only for
/// a model that needs it and names its outputs.
template <class Model, LossPlace kPlace, class X, class Both>
concept TakesTarget =
    (kPlace != LossPlace::outside) && !TakesAnything<Model> &&
    ((kPlace == LossPlace::in_model && !std::same_as<X, Dict>) || !TakesInputs<Model, X>) &&
    TakesAll<Model, Both> &&
    (kPlace == LossPlace::in_model || requires(Model& model, const Both& both) {
      { call_with_all(model, both) } -> std::same_as<Dict>;
    });

template <class X>
auto call_script(torch::jit::Module& model, const X& x) {
  std::vector<c10::IValue> inputs;
  if constexpr (TupleLike<X>) {
    std::apply([&](const auto&... parts) { (inputs.emplace_back(parts), ...); }, x);
  } else if constexpr (std::same_as<X, std::vector<at::Tensor>>) {
    inputs.assign(x.begin(), x.end());
  } else {
    inputs.emplace_back(x);
  }
  return model.forward(std::move(inputs));
}

template <LossPlace kPlace, class Model, class X, class Y>
auto call_model(Model& model, const X& x, const Y& y) {
  if constexpr (std::same_as<Model, std::shared_ptr<torch::jit::Module>>) {
    return call_model<kPlace>(*model, x, y);
  } else if constexpr (std::same_as<Model, torch::jit::Module> && !std::same_as<X, Dict>) {
    return call_script(model, x);
  } else if constexpr (IsFixed<Model> && kIsFixedInput<X>) {
    return call_fixed(
        *model, [&](const Dict& inputs) { return model->forward(inputs); }, batch_outline(x),
        batch_outline(y), kPlace);
  } else if constexpr (TakesTarget<Model, kPlace, X, decltype(joined(x, y))>) {
    return call_with_all(model, joined(x, y));
  } else if constexpr (can_spread<Model, X>()) {
    return call_spread(model, x);
  } else {
    return Unfit<Misfit::model>();
  }
}

/// What the model, or the user's `model_fn`, returns.
template <LossPlace kPlace, class Options, class Model, class X, class Y>
auto run_model(Options& options, Model& model, const X& x, const Y& y) {
  using ModelFn = decltype(options.model_fn);
  if constexpr (std::invocable<ModelFn&, Model&, const X&>) {
    return options.model_fn(model, x);
  } else if constexpr (!kIsOptionalFn<ModelFn>) {
    if constexpr (std::invocable<ModelFn&, const X&>) {
      return options.model_fn(x);
    } else {
      return Unfit<Misfit::model_fn>();
    }
  } else if constexpr (TakesAnything<Model> && std::same_as<X, Dict> &&
                       kIsOptionalFn<decltype(options.prepare_batch)>) {
    return Unfit<Misfit::model>();  // Its layers take tensors, and it would say so only when run.
  } else {
    using Output = decltype(call_model<kPlace>(model, x, y));
    const auto own = [&](const auto& input) { return call_model<kPlace>(model, input, y); };
    if constexpr (IsUnfit<Output>) {
      return Unfit<kMisfitOf<Output>>();
    } else if constexpr (std::same_as<Output, Dict> && std::same_as<X, at::Tensor>) {
      return options.model_fn ? Dict{{"0", options.model_fn(x)}} : own(x);
    } else {
      return call_option(options.model_fn, own, x);
    }
  }
}

// The uses of a model's output, each of which says whether it takes a type.
template <class F>
struct AsTransform {
  template <class T>
  static constexpr bool kTakes = std::invocable<F&, const T&>;
};
template <class F, class Y>
struct AsLoss {
  template <class T>
  static constexpr bool kTakes = can_spread<F, Y, T>();
};
template <class F, class X, class Y, class... LossValue>
struct AsOutputTransform {
  template <class T>
  static constexpr bool kTakes =
      std::invocable<F&, const X&, const Y&, const T&, const LossValue&...>;
};

/// Whether a function is given one tensor of a Dict. A generic lambda cannot be asked twice: it
/// gets the tensor from an exported model, and the Dict from any other.
template <class Use, class Model, class Output>
consteval bool takes_one_output() {
  if constexpr (!std::same_as<Output, Dict>) {
    return false;
  } else if constexpr (IsFixed<Model>) {
    return Use::template kTakes<at::Tensor>;
  } else {
    return !Use::template kTakes<Dict>;
  }
}

template <class Use, class Model, class Output>
auto output_for(const Output& output) {
  if constexpr (takes_one_output<Use, Model, Output>()) {
    return require_prediction_in(output);
  } else {
    return output;
  }
}

template <class Model, class Transform, class Output>
auto transform_output(Transform& transform, const Output& output) {
  const auto same = [](const auto& value) { return value; };
  if constexpr (std::same_as<Output, c10::IValue> &&
                (kIsOptionalFn<Transform> || !std::invocable<Transform&, const c10::IValue&>)) {
    if (!output.isTensor()) {
      fail("Supervised step", "expected the jit::Module to return a tensor, got a ",
           output.tagKind(), "; give a model_transform that takes an IValue");
    }
    return transform_output<Model>(transform, output.toTensor());
  } else if constexpr (kIsOptionalFn<Transform> && std::same_as<Output, Dict>) {
    Dict changed = output;
    if (transform) changed["logits"] = transform(require_prediction_in(output));
    return changed;
  } else if constexpr (kIsOptionalFn<Transform>) {
    return call_option(transform, same, output);
  } else {
    using Use = AsTransform<Transform>;
    if constexpr (Use::template kTakes<decltype(output_for<Use, Model>(output))>) {
      return transform(output_for<Use, Model>(output));
    } else {
      return Unfit<Misfit::model_transform>();
    }
  }
}

/// A model's result stays split as its batch is, or the step would end by gathering it.
template <class X, class T>
T split_like(const X& x, const Sharing& sharing, T value) {
  const at::Tensor input = first_tensor(x);
  const bool may_be_split = input.defined() && input.is_xla();
  return split_over(sharing, may_be_split ? sharing.parts_on(input.device()) : 1, std::move(value));
}

/// `y_pred`. `named`, unless it is null, gets that and the model's other outputs.
template <LossPlace kPlace, class Options, class Model, class Inputs>
auto predict(Options& options, Model& model, const Inputs& inputs, Dict* named = nullptr) {
  using Output = decltype(run_model<kPlace>(options, model, inputs.first, inputs.second));
  if constexpr (IsUnfit<Output>) {
    return Unfit<kMisfitOf<Output>>();
  } else {
    const Output output = run_model<kPlace>(options, model, inputs.first, inputs.second);
    using Predicted = decltype(transform_output<Model>(options.model_transform, output));
    if constexpr (IsUnfit<Predicted>) {
      return Unfit<kMisfitOf<Predicted>>();
    } else if constexpr (kPlace == LossPlace::in_model && !std::same_as<Output, Dict> &&
                         !TensorOrDict<Predicted>) {
      return Unfit<Misfit::own_loss>();
    } else {
      Predicted y_pred = transform_output<Model>(options.model_transform, output);
      if (named == nullptr) return y_pred;
      if constexpr (std::same_as<Predicted, Dict>) {
        *named = y_pred;
        if constexpr (std::same_as<Output, Dict>) {
          for (const auto& [name, value] : output) {
            if (value.is_number() && !named->contains(name)) (*named)[name] = value;
          }
        }
      } else if constexpr (std::same_as<Output, Dict>) {
        *named = output;
        (*named)["logits"] = first_tensor(y_pred);
      } else {
        *named = {{"0", first_tensor(y_pred)}};
      }
      return y_pred;
    }
  }
}

template <LossPlace kPlace, class Model, class Options, class Inputs>
using PredictionOf = decltype(predict<kPlace>(std::declval<Options&>(), std::declval<Model&>(),
                                              std::declval<const Inputs&>()));

/// What keeps a step from getting as far as `y_pred`.
template <LossPlace kPlace, class Model, class Options, class Batch>
consteval Misfit misfit_of_model() {
  using Inputs = InputsOf<Model, Options, Batch>;
  if constexpr (IsUnfit<Inputs>) {
    return kMisfitOf<Inputs>;
  } else {
    return kMisfitOf<PredictionOf<kPlace, Model, Options, Inputs>>;
  }
}

template <class X>
Value inputs_for_metrics(const X& x) {
  if constexpr (std::same_as<X, Dict>) {
    return x;
  } else {
    return first_tensor(x);
  }
}

template <class Model, class Predicted>
bool has_several_heads(const Predicted& y_pred) {
  if constexpr (std::same_as<Predicted, Dict>) {
    return !IsFixed<Model> && has_several_predictions(y_pred);
  } else {
    return has_several_tensors(y_pred);
  }
}

/// `standard`, or what the user's `output_transform` makes of the rest.
template <class Model, class F, class X, class Y, class Predicted, class... LossValue>
auto make_output(F& transform, const SupervisedOutput& standard, const X& x, const Y& y,
                 const Predicted& y_pred, const LossValue&... loss) {
  if constexpr (kIsOptionalFn<F>) {
    if (!transform) return standard;
  }
  const auto otherwise = [&](const auto&... /*ignored*/) { return standard; };
  if constexpr (takes_one_output<AsOutputTransform<F, X, Y, LossValue...>, Model, Predicted>()) {
    return call_option(transform, otherwise, x, y, prediction_in(y_pred), loss...);
  } else {
    return call_option(transform, otherwise, x, y, y_pred, loss...);
  }
}

template <class T>
at::Tensor* if_tensor([[maybe_unused]] T& value) {
  if constexpr (std::same_as<T, at::Tensor>) return &value;
  return nullptr;
}

template <class T>
T detached(T value) {
  for_each_tensor(value, [](at::Tensor& tensor) {
    if (tensor.requires_grad()) tensor = tensor.detach();
  });
  return value;
}

}  // namespace firesteel::detail
