#pragma once

// A step whose types do not fit. The function that finds this returns an `Unfit` in place of its
// result, so that the compiler's first and only error is one of the messages below.

#include <cstdint>

namespace firesteel::detail {

enum class Misfit : uint8_t {
  none,
  batch,
  prepare_batch,
  model,
  model_fn,
  model_transform,
  no_result,
  loss,
  own_loss
};

template <Misfit kWhat>
struct Unfit {};

template <class T>
inline constexpr Misfit kMisfitOf = Misfit::none;
template <Misfit kWhat>
inline constexpr Misfit kMisfitOf<Unfit<kWhat>> = kWhat;
template <>
inline constexpr Misfit kMisfitOf<void> = Misfit::no_result;

template <class T>
concept IsUnfit = kMisfitOf<T> != Misfit::none;

/// Its `sizeof` says what does not fit. The types are there for the compiler to name.
template <Misfit kWhat, class Model, class Batch>
struct FitCheck {
  static constexpr bool kBatchFits = kWhat != Misfit::batch;
  static_assert(
      kBatchFits,
      "Firesteel: a batch must be an Example, a pair (x, y) or an fs::Dict; for any other, "
      "give a prepare_batch that returns one of those");
  static constexpr bool kPrepareBatchFits = kWhat != Misfit::prepare_batch;
  static_assert(kPrepareBatchFits,
                "Firesteel: prepare_batch must take (batch, device, non_blocking)");
  static constexpr bool kModelFits = kWhat != Misfit::model;
  static_assert(
      kModelFits,
      "Firesteel: the model must take the batch's inputs: x as one argument, or a tuple "
      "spread into several. Name the batch's type, as in create_supervised_trainer<Batch>, "
      "or give a prepare_batch or a model_fn in fs::TrainerOptions{...}");
  static constexpr bool kModelFnFits = kWhat != Misfit::model_fn;
  static_assert(kModelFnFits, "Firesteel: model_fn must take (model, x) or (x)");
  static constexpr bool kTransformFits = kWhat != Misfit::model_transform;
  static_assert(kTransformFits, "Firesteel: model_transform must take what the model returns");
  static constexpr bool kHasResult = kWhat != Misfit::no_result;
  static_assert(
      kHasResult,
      "Firesteel: the model, prepare_batch, model_fn and model_transform must each return "
      "something");
  static constexpr bool kLossFits = kWhat != Misfit::loss;
  static_assert(
      kLossFits,
      "Firesteel: the loss must take (y_pred, y) and return a tensor, where y_pred is what "
      "the model returns; pick a part of that with model_transform");
  static constexpr bool kOutputFits = kWhat != Misfit::own_loss;
  static_assert(kOutputFits,
                "Firesteel: with fs::ModelLoss, the model must return an fs::Dict or a tensor");
};

}  // namespace firesteel::detail
