#pragma once

// How a step keeps and calls a model, a loss and the functions of its options.

#include <torch/nn/pimpl.h>

#include <concepts>
#include <tuple>
#include <type_traits>
#include <utility>

#include "firesteel/data/for_each_tensor.h"
#include "firesteel/train/forward/fixed_model.h"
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

template <class Model>
concept IsFixed = requires(Model& model) {
  requires std::derived_from<std::remove_cvref_t<decltype(*model)>, FixedModel>;
};

// To ask whether a holder can be called with the wrong arguments is an error in LibTorch's header.
template <class F, class... Args>
concept DirectlyCallable =
    !torch::detail::is_module_holder<F>::value && std::invocable<F&, const Args&...>;

template <class F, class... Args>
concept Forwardable = requires(F& f, const Args&... args) {
  f->forward(args...);
} || DirectlyCallable<F, Args...> || requires(F& f, const Args&... args) { (*f)(args...); };

template <class F, class... Args>
auto call_forward(F& f, const Args&... args) {
  static_assert(Forwardable<F, Args...>,
                "the model must take the batch's inputs, and the loss (y_pred, y): as one argument "
                "each, or a tuple spread into several");
  if constexpr (requires { f->forward(args...); }) {
    return f->forward(args...);
  } else if constexpr (DirectlyCallable<F, Args...>) {
    return std::invoke(f, args...);
  } else {
    return (*f)(args...);
  }
}

/// Whether `F` is a module whose `forward` is a template that takes anything, as Sequential's is.
template <class F>
concept TakesAnything = requires(F& f) { f->forward(Tail::flush, Tail::flush, Tail::flush); };

template <class F, class Last, class... First>
concept Spreads = TupleLike<Last> && (TakesAnything<F> || !Forwardable<F, First..., Last>);

template <class F, class Last, class... First, size_t... kIndex>
consteval bool takes_elements(std::index_sequence<kIndex...> /*indices*/) {
  return Forwardable<F, First..., std::remove_cvref_t<std::tuple_element_t<kIndex, Last>>...>;
}

/// Whether `call_spread` compiles.
template <class F, class Last, class... First>
consteval bool can_spread() {
  if constexpr (Spreads<F, Last, First...>) {
    return takes_elements<F, Last, First...>(std::make_index_sequence<std::tuple_size_v<Last>>());
  } else {
    return Forwardable<F, First..., Last>;
  }
}

/// Calls `f(first..., last)`, with `last` spread if it is a tuple that `f` does not take whole.
template <class F, class Last, class... First>
auto call_spread(F& f, const Last& last, const First&... first) {
  if constexpr (Spreads<F, Last, First...>) {
    return std::apply([&](const auto&... parts) { return call_forward(f, first..., parts...); },
                      last);
  } else {
    return call_forward(f, first..., last);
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

}  // namespace firesteel::detail
