#pragma once

#include <ATen/core/Tensor.h>

#include "firesteel/data/for_each_tensor.h"

namespace firesteel {
namespace detail {

template <class T>
at::Tensor first_tensor(const T& value) {
  at::Tensor first;
  for_each_tensor(value, [&](const at::Tensor& tensor) {
    if (!first.defined()) first = tensor;
  });
  return first;
}

template <class T>
bool has_several_tensors(const T& value) {
  int count = 0;
  for_each_tensor(value, [&](const at::Tensor& /*tensor*/) { ++count; });
  return count > 1;
}

}  // namespace detail

/// `value` with its tensors on `device`. It looks into Examples, pairs, tuples, optionals,
/// sequences, maps and Dicts, and leaves everything else as it is.
template <class T>
T convert_tensor(T value, c10::Device device, bool non_blocking = false) {
  detail::for_each_tensor(value, [&](at::Tensor& tensor) {
    if (tensor.device() != device)
      tensor = tensor.to(tensor.options().device(device), non_blocking);
  });
  return value;
}

}  // namespace firesteel
