#pragma once

// The typed part of a supervised step: from a batch to x and y, and from x to y_pred.

#include <torch/nn/pimpl.h>

#include <concepts>
#include <tuple>
#include <type_traits>
#include <utility>

#include "firesteel/train/forward/convert_tensor.h"
#include "firesteel/train/forward/model_view.h"
#include "firesteel/train/forward/options.h"

namespace firesteel::detail {

template <class T>
inline constexpr bool kIsSharedPtr = false;
template <class T>
inline constexpr bool kIsSharedPtr<std::shared_ptr<T>> = true;

/// The form in which a step keeps a model or a loss: an nn::Module by holder or pointer, and all
/// else by value. A bare nn::Module lvalue is borrowed, unless a shared_ptr owns it.
template <class T>
auto hold(T&& value) {
  using Plain = std::remove_cvref_t<T>;
  if constexpr (!std::derived_from<Plain, torch::nn::Module>) {
    return std::decay_t<T>(std::forward<T>(value));
  } else if constexpr (std::is_lvalue_reference_v<T>) {
    return std::shared_ptr<Plain>(value.weak_from_this().lock(), &value);
  } else {
    return std::make_shared<Plain>(std::forward<T>(value));
  }
}

template <class Model>
ModelView view_of(const Model& model) {
  if constexpr (torch::detail::is_module_holder<Model>::value) {
    return {.module = model.ptr()};
  } else if constexpr (kIsSharedPtr<Model>) {
    if (!model) fail("Supervised step", "expected a model, got a null pointer");
    if constexpr (std::convertible_to<Model, std::shared_ptr<torch::nn::Module>>) {
      return {.module = model};
    } else {
      return view_of(*model);
    }
  } else if constexpr (std::same_as<Model, torch::jit::Module>) {
    return {.script = model};
  } else {
    return {};
  }
}

template <class F, class... Args>
concept Forwardable = requires(F& f, const Args&... args) {
  f->forward(args...);
} || std::invocable<F&, const Args&...> || requires(F& f, const Args&... args) { (*f)(args...); };

template <class F, class... Args>
auto call_forward(F& f, const Args&... args) {
  static_assert(Forwardable<F, Args...>,
                "the model must take the batch's inputs, and the loss (y_pred, y): as one argument "
                "each, or a tuple spread into several");
  if constexpr (requires { f->forward(args...); }) {
    return f->forward(args...);
  } else if constexpr (std::invocable<F&, const Args&...>) {
    return std::invoke(f, args...);
  } else {
    return (*f)(args...);
  }
}

/// Whether `F` is a module whose `forward` is a template that takes anything, as Sequential's is.
template <class F>
concept TakesAnything = requires(F& f) { f->forward(Tail::flush, Tail::flush, Tail::flush); };

/// Calls `f(first..., last)`, with `last` spread if it is a tuple that `f` does not take whole.
template <class F, class Last, class... First>
auto call_spread(F& f, const Last& last, const First&... first) {
  if constexpr (TupleLike<Last> && (TakesAnything<F> || !Forwardable<F, First..., Last>)) {
    return std::apply([&](const auto&... parts) { return call_forward(f, first..., parts...); },
                      last);
  } else {
    return call_forward(f, first..., last);
  }
}

template <class Model, class X>
auto call_model(Model& model, const X& x) {
  if constexpr (std::same_as<Model, std::shared_ptr<torch::jit::Module>>) {
    return call_model(*model, x);
  } else if constexpr (std::same_as<Model, torch::jit::Module>) {
    std::vector<c10::IValue> inputs;
    if constexpr (TupleLike<X>) {
      std::apply([&](const auto&... parts) { (inputs.emplace_back(parts), ...); }, x);
    } else if constexpr (std::same_as<X, std::vector<at::Tensor>>) {
      inputs.assign(x.begin(), x.end());
    } else {
      inputs.emplace_back(x);
    }
    return model.forward(std::move(inputs));
  } else {
    return call_spread(model, x);
  }
}

template <class F>
inline constexpr bool kIsOptionalFn =
    std::same_as<F, CountFn> || std::same_as<F, PrepareBatchFn> || std::same_as<F, TensorFn> ||
    std::same_as<F, TrainerOutputFn> || std::same_as<F, EvaluatorOutputFn>;

/// Whether the user gave this function of the options.
template <class F>
bool is_given(const F& f) {
  if constexpr (kIsOptionalFn<F>) return static_cast<bool>(f);
  return true;
}

/// `f(args...)` for a function of the options, or `otherwise()` if the user gave none.
template <class F, class Otherwise, class... Args>
auto call_option(F& f, const Otherwise& otherwise, const Args&... args) {
  if constexpr (!kIsOptionalFn<F>) {
    return f(args...);
  } else if constexpr (requires(bool given) { given ? f(args...) : otherwise(args...); }) {
    return f ? f(args...) : otherwise(args...);
  } else {
    if (f) {
      fail("Supervised step", "a function in the options takes or returns other types than this",
           " batch and model have; write fs::TrainerOptions{...} or fs::EvaluatorOptions{...} so",
           " that its types are deduced");
    }
    return otherwise(args...);
  }
}

template <class Pair>
auto split_batch(Pair pair) {
  if constexpr (ExampleLike<Pair>) {
    return std::pair(std::move(pair.data), std::move(pair.target));
  } else if constexpr (std::same_as<Pair, std::vector<at::Tensor>>) {
    if (pair.size() != 2) {
      fail("Supervised step", "expected a batch of 2 tensors, x and y, got ", pair.size(),
           "; give a prepare_batch that says which are which");
    }
    return std::pair(std::move(pair[0]), std::move(pair[1]));
  } else {
    static_assert(
        requires { requires std::tuple_size<Pair>::value == 2; },
        "a batch is an Example, a pair or a tuple of (x, y), or needs a prepare_batch");
    return std::pair(std::move(std::get<0>(pair)), std::move(std::get<1>(pair)));
  }
}

template <class T>
T split_over(const Sharing& sharing, int64_t parts, T value) {
  if (parts > 1) for_each_tensor(value, [&](at::Tensor& tensor) { sharing.split(parts, tensor); });
  return value;
}

/// The batch's `(x, y)` on the device, split as `sharing` says. With no device, they stay where
/// they are.
template <class Options, class Batch>
auto prepare(Options& options, const Batch& batch, std::optional<c10::Device> device,
             const Sharing& sharing) {
  const auto move = [&](const auto& value, c10::Device to, bool non_blocking) {
    return device ? convert_tensor(value, to, non_blocking) : value;
  };
  const auto on_device = [&] {
    return split_batch(call_option(options.prepare_batch, move, batch, device.value_or(c10::kCPU),
                                   options.non_blocking));
  };
  const int64_t parts = sharing.parts_on(device);
  if (parts == 1) return on_device();
  std::optional<decltype(on_device())> inputs;
  sharing.upload(parts, [&] { inputs.emplace(on_device()); });
  return split_over(sharing, parts, std::move(*inputs));
}

template <class Options, class Model, class X>
auto predict_whole(Options& options, Model& model, const X& x) {
  const auto output = [&] {
    using ModelFn = decltype(options.model_fn);
    if constexpr (std::invocable<ModelFn&, Model&, const X&>) {
      return options.model_fn(model, x);
    } else {
      return call_option(
          options.model_fn, [&](const auto& input) { return call_model(model, input); }, x);
    }
  }();
  using Transform = decltype(options.model_transform);
  const auto same = [](const auto& value) { return value; };
  if constexpr (std::same_as<decltype(output), const c10::IValue> &&
                (kIsOptionalFn<Transform> || !std::invocable<Transform&, const c10::IValue&>)) {
    if (!output.isTensor()) {
      fail("Supervised step", "expected the jit::Module to return a tensor, got a ",
           output.tagKind(), "; give a model_transform that takes an IValue");
    }
    return call_option(options.model_transform, same, output.toTensor());
  } else {
    return call_option(options.model_transform, same, output);
  }
}

/// `y_pred`. It stays split as the batch is, or the step would end by gathering it.
template <class Options, class Model, class X>
auto predict(Options& options, Model& model, const X& x, const Sharing& sharing) {
  const at::Tensor input = first_tensor(x);
  const bool may_be_split = input.defined() && input.is_xla();
  return split_over(sharing, may_be_split ? sharing.parts_on(input.device()) : 1,
                    predict_whole(options, model, x));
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
