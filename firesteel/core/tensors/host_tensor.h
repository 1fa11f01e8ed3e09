#pragma once

#include <ATen/core/Tensor.h>

#include <span>

namespace firesteel::detail {

/// An uninitialized CPU tensor.
at::Tensor host_tensor(at::IntArrayRef shape, at::ScalarType type);

/// A contiguous copy on the CPU, which shares nothing with `tensor`.
at::Tensor host_copy(const at::Tensor& tensor);

/// The memory of a contiguous CPU tensor.
std::span<char> bytes_of(const at::Tensor& tensor);

/// Sets each byte that is not 0 to 1, if this contiguous CPU tensor from a file holds bools.
void normalize_bools(const at::Tensor& tensor);

/// The number of elements of a shape from a file. Refuses one that LibTorch could not hold.
int64_t checked_element_count(at::IntArrayRef shape, std::string_view name);

/// Equal for tensors that are the same elements in the same memory, as tied weights are.
using TensorIdentity =
    std::tuple<const void*, at::ScalarType, std::vector<int64_t>, std::vector<int64_t>>;
TensorIdentity identity_of(const at::Tensor& tensor);

}  // namespace firesteel::detail
