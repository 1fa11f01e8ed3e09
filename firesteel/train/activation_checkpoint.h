#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/ops/empty.h>

#include <concepts>
#include <functional>
#include <tuple>
#include <vector>

#include "firesteel/train/forward/forward.h"

namespace firesteel {
namespace detail {

using Segment = std::function<std::vector<at::Tensor>(const std::vector<at::Tensor>&)>;

FIRESTEEL_API std::vector<at::Tensor> run_checkpointed(Segment segment,
                                                       const std::vector<at::Tensor>& inputs);

}  // namespace detail

/// Returns `segment(inputs...)`, but keeps none of its activations: the backward pass runs it
/// again, with the same random numbers and autocast. The segment is a module or any callable, which
/// is kept until then and may capture tensors. It returns a tensor, or a tuple or vector of them. A
/// tensor that it changes, such as batch norm's statistics, is changed once. Its effects on the
/// host happen twice.
template <class F, std::convertible_to<at::Tensor>... Inputs>
auto checkpoint_activations(F&& segment, const Inputs&... inputs) {
  auto held = detail::hold(std::forward<F>(segment));
  using Result = decltype(detail::call_forward(held, at::Tensor(inputs)...));

  const auto shape = std::make_shared<std::optional<Result>>();
  const auto flat = [held, shape](const std::vector<at::Tensor>& tensors) mutable {
    Result result = [&]<size_t... Index>(std::index_sequence<Index...>) {
      return detail::call_forward(held, tensors[Index]...);
    }(std::index_sequence_for<Inputs...>());
    std::vector<at::Tensor> outputs;
    // The places stay defined, so that they are visited again.
    detail::for_each_tensor(result, [&](at::Tensor& tensor) {
      outputs.push_back(std::exchange(tensor, at::empty({0})));
    });
    *shape = std::move(result);
    return outputs;
  };
  const std::vector<at::Tensor> outputs = detail::run_checkpointed(flat, {inputs...});
  Result result = **shape;
  auto next = outputs.begin();
  detail::for_each_tensor(result, [&](at::Tensor& tensor) { tensor = *next++; });
  return result;
}

}  // namespace firesteel
