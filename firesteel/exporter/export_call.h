#pragma once

// The typed part of `export_model`: how a model is called with a list of tensors.

#include <ATen/core/ivalue.h>
#include <torch/nn/modules/container/any.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <ranges>
#include <string_view>
#include <vector>

#include "firesteel/core/error.h"
#include "firesteel/data/for_each_tensor.h"
#include "firesteel/exported/exported_module.h"
#include "firesteel/exporter/export_options.h"

namespace firesteel::detail {

/// Tensors by position in a List, or by name in a Dict.
using ExportExamples = Value;

struct ExportSubject {
  /// Takes what the examples are. Empty for an exported or a scripted module, which need no types.
  std::function<Value(const ExportExamples&)> call;
  std::optional<ModuleRef> module;
};

FIRESTEEL_API void export_subject(const std::filesystem::path& path, ExportSubject subject,
                                  const ExportExamples& examples, const ExportOptions& options);
FIRESTEEL_API Value value_of_result(const c10::IValue& result);

template <class T>
concept ExampleHolder = std::same_as<T, at::Tensor> || std::same_as<T, Dict> ||
                        std::same_as<T, std::vector<at::Tensor>>;

// Beside the numbers of tensors that are known when the program compiles.
inline constexpr size_t kAnyCount = 1000;
inline constexpr size_t kByName = 1001;
inline constexpr size_t kMostSpread = 8;

template <class T>
Value value_of_result(const T& result) {
  if constexpr (std::same_as<T, at::Tensor> || std::same_as<T, Dict> || std::same_as<T, Value>) {
    return result;
  } else if constexpr (TupleLike<T>) {
    return std::apply([](const auto&... parts) { return Value::List{value_of_result(parts)...}; },
                      result);
  } else if constexpr (requires { result.has_value(), *result; }) {
    return result.has_value() ? value_of_result(*result) : Value();
  } else if constexpr (requires { std::string_view(result.begin()->first); }) {
    Dict entries;
    for (const auto& [key, item] : result) entries[key] = value_of_result(item);
    return entries;
  } else {
    static_assert(std::ranges::range<const T>,
                  "export_model: the model must return a tensor, a Dict, or tuples and containers "
                  "of those; give a lambda that does, and the model as .module");
    Value::List items;
    for (const auto& item : result) items.push_back(value_of_result(item));
    return items;
  }
}

template <class Model, class... Args>
concept HasForward = requires(Model& model, Args&... args) { model.forward(args...); };
template <class Model, class... Args>
concept RunsOn = HasForward<Model, Args...> || std::invocable<Model&, Args&...>;

template <class Model, class... Args>
Value run_on(Model& model, Args&... args) {
  static_assert(RunsOn<Model, Args...>,
                "export_model: the model must take the examples, as one argument each, as a vector "
                "or as a Dict; give a lambda that does, and the model as .module");
  if constexpr (HasForward<Model, Args...>) {
    return value_of_result(model.forward(args...));
  } else {
    return value_of_result(std::invoke(model, args...));
  }
}

template <size_t>
using OneTensor = at::Tensor;

template <class Model, size_t kCount>
inline constexpr bool kRunsOnTensors = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
  return RunsOn<Model, OneTensor<kIndex>...>;
}(std::make_index_sequence<kCount>());

template <class Model, size_t kLeast, size_t kMost>
consteval bool runs_on_tensors() {
  if constexpr (kLeast < kMost && !kRunsOnTensors<Model, kLeast>) {
    return runs_on_tensors<Model, kLeast + 1, kMost>();
  } else {
    return kRunsOnTensors<Model, kLeast>;
  }
}

/// Calls the model with an argument for each tensor. There are `kLeast` to `kMost`.
template <size_t kLeast, size_t kMost, class Model>
Value run_spread(Model& model, std::vector<at::Tensor>& tensors) {
  if constexpr (kRunsOnTensors<Model, kMost>) {
    if (tensors.size() == kMost) {
      return [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
        return run_on(model, tensors[kIndex]...);
      }(std::make_index_sequence<kMost>());
    }
  }
  if constexpr (kMost > kLeast) return run_spread<kLeast, kMost - 1>(model, tensors);
  throw Error(concat("it does not take ", tensors.size(), " tensors"));
}

template <size_t kCount, class Model>
Value run_examples(Model& model, const ExportExamples& examples) {
  if constexpr (kCount == kByName) {
    Dict named = examples.as<Dict>();
    return run_on(model, named);
  } else {
    auto tensors = examples.as<std::vector<at::Tensor>>();
    constexpr size_t kLeast = kCount == kAnyCount ? 1 : kCount;
    constexpr size_t kMost = kCount == kAnyCount ? kMostSpread : kCount;
    if constexpr (runs_on_tensors<Model, kLeast, kMost>()) {
      return run_spread<kLeast, kMost>(model, tensors);
    } else {
      return run_on(model, tensors);
    }
  }
}

template <class T>
concept PointerLike = std::is_pointer_v<T> || requires { typename T::element_type; };

template <size_t kCount, class Model>
ExportSubject subject_of(Model& model) {
  using Plain = std::remove_cv_t<Model>;
  if constexpr (torch::detail::is_module_holder<Plain>::value) {
    return subject_of<kCount>(*model.ptr());
  } else if constexpr (PointerLike<Plain>) {
    if (model == nullptr) fail("export_model", "expected a model, got a null pointer");
    return subject_of<kCount>(*model);
  } else if constexpr (std::is_const_v<Model> && std::derived_from<Plain, torch::nn::Module>) {
    return subject_of<kCount>(const_cast<Plain&>(model));  // Its modes are set back.
  } else if constexpr (std::same_as<Plain, ExportedModuleImpl> ||
                       std::same_as<Plain, torch::jit::Module>) {
    return {.module = model};
  } else {
    ExportSubject subject{
        [&model](const ExportExamples& examples) { return run_examples<kCount>(model, examples); }};
    if constexpr (std::derived_from<Plain, torch::nn::Module>) subject.module = model;
    if constexpr (std::same_as<Plain, torch::nn::AnyModule>) subject.module = model.ptr();
    return subject;
  }
}

}  // namespace firesteel::detail
