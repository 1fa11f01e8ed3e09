#pragma once

// From a batch to x and y, on the step's device.

#include "firesteel/train/forward/callables.h"
#include "firesteel/train/forward/convert_tensor.h"
#include "firesteel/train/forward/misfit.h"
#include "firesteel/train/forward/named_outputs.h"

namespace firesteel::detail {

template <class T>
concept HasTwoParts = requires { requires std::tuple_size<T>::value == 2; };

template <class T>
inline constexpr bool kIsTensorRow =
    std::same_as<T, at::Tensor> || std::same_as<T, std::vector<at::Tensor>>;
template <std::same_as<at::Tensor>... Tensors>
inline constexpr bool kIsTensorRow<std::tuple<Tensors...>> = sizeof...(Tensors) != 2;
template <size_t kSize>
inline constexpr bool kIsTensorRow<std::array<at::Tensor, kSize>> = kSize != 2;

/// With `kByPosition`, a row of tensors may have any length: the last of several is `y`.
template <bool kByPosition, class Batch>
auto split_batch(Batch batch) {
  if constexpr (ExampleLike<Batch> && requires { batch.target; }) {
    return std::pair(std::move(batch.data), std::move(batch.target));
  } else if constexpr (std::same_as<Batch, Dict>) {
    return split_named(std::move(batch));
  } else if constexpr (kByPosition && (kIsTensorRow<Batch> || ExampleLike<Batch>)) {
    std::pair<std::vector<at::Tensor>, at::Tensor> split;
    for_each_tensor(batch, [&](const at::Tensor& tensor) { split.first.push_back(tensor); });
    if (split.first.size() > 1) {
      split.second = split.first.back();
      split.first.pop_back();
    }
    return split;
  } else if constexpr (std::same_as<Batch, std::vector<at::Tensor>>) {
    if (batch.size() != 2) {
      fail("Supervised step", "expected a batch of 2 tensors, x and y, got ", batch.size(),
           "; give a prepare_batch that says which are which");
    }
    return std::pair(std::move(batch[0]), std::move(batch[1]));
  } else if constexpr (HasTwoParts<Batch>) {
    return std::pair(std::move(std::get<0>(batch)), std::move(std::get<1>(batch)));
  } else {
    return Unfit<Misfit::batch>();
  }
}

/// A tensor that is there twice, as `labels` is in x and as y, stays one tensor.
template <class T>
T split_over(const Sharing& sharing, int64_t parts, T value) {
  if (parts == 1) return value;
  std::vector<std::pair<at::Tensor, at::Tensor>> done;
  for_each_tensor(value, [&](at::Tensor& tensor) {
    for (const auto& [whole, split] : done) {
      if (!whole.is_same(tensor)) continue;
      tensor = split;
      return;
    }
    const at::Tensor whole = tensor;
    sharing.split(parts, tensor);
    done.emplace_back(whole, tensor);
  });
  return value;
}

template <bool kByPosition, class Options, class Batch>
auto move_and_split(Options& options, const Batch& batch, std::optional<c10::Device> device) {
  using Prepare = decltype(options.prepare_batch);
  const auto move = [&](const auto& value, c10::Device to, bool non_blocking) {
    return device ? convert_tensor(value, to, non_blocking) : value;
  };
  if constexpr (!kIsOptionalFn<Prepare> &&
                !std::invocable<Prepare&, const Batch&, const c10::Device&, const bool&>) {
    return Unfit<Misfit::prepare_batch>();
  } else if constexpr (std::is_void_v<decltype(call_option(options.prepare_batch, move, batch,
                                                           *device, true))>) {
    return Unfit<Misfit::no_result>();
  } else {
    return split_batch<kByPosition>(call_option(options.prepare_batch, move, batch,
                                                device.value_or(c10::kCPU), options.non_blocking));
  }
}

/// The batch's `(x, y)` on the device, split as `sharing` says. With no device, they stay where
/// they are.
template <bool kByPosition = false, class Options, class Batch>
auto prepare(Options& options, const Batch& batch, std::optional<c10::Device> device,
             const Sharing& sharing) {
  const auto on_device = [&] { return move_and_split<kByPosition>(options, batch, device); };
  const int64_t parts = sharing.parts_on(device);
  if (parts == 1) return on_device();
  std::optional<decltype(on_device())> inputs;
  sharing.upload(parts, [&] { inputs.emplace(on_device()); });
  return split_over(sharing, parts, std::move(*inputs));
}

/// What `prepare` returns for that model.
template <class Model, class Options, class Batch>
using InputsOf = decltype(move_and_split<IsFixed<Model>>(std::declval<Options&>(),
                                                         std::declval<const Batch&>(), {}));

template <class X, class Y>
int64_t samples_in(const X& x, const Y& y) {
  for (const at::Tensor& tensor : {first_tensor(y), first_tensor(x)}) {
    if (tensor.defined() && tensor.dim() > 0) return tensor.size(0);
  }
  return 1;
}

}  // namespace firesteel::detail
