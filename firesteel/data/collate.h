#pragma once

#include <ATen/core/Tensor.h>
#include <torch/data/example.h>

#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "firesteel/core/value.h"

namespace firesteel {
namespace detail {

FIRESTEEL_API at::Tensor stack_samples(at::TensorList samples);
FIRESTEEL_API std::vector<at::Tensor> stack_fields(
    const std::vector<std::vector<at::Tensor>>& samples);
FIRESTEEL_API Dict stack_named(const std::vector<Dict>& samples);
FIRESTEEL_API at::Tensor stack_numbers(const std::vector<int64_t>& numbers, at::ScalarType type);
FIRESTEEL_API at::Tensor stack_numbers(const std::vector<double>& numbers, at::ScalarType type);

template <class T>
inline constexpr bool kIsExample = false;
template <class Data, class Target>
inline constexpr bool kIsExample<torch::data::Example<Data, Target>> = true;

template <class Sample, class Part>
auto parts_of(std::vector<Sample>& samples, const Part& part) {
  std::vector<std::remove_cvref_t<decltype(part(samples[0]))>> parts;
  parts.reserve(samples.size());
  for (Sample& sample : samples) parts.push_back(std::move(part(sample)));
  return parts;
}

}  // namespace detail

/// Makes a batch of samples. Tensors are stacked; integers become an int64 tensor, reals a float32
/// one and bools a bool one; Examples, pairs, tuples, Dicts and vectors of tensors are collated
/// part by part, and a pair of tensors becomes an Example. Anything else stays a vector.
struct DefaultCollate {
  template <class Sample>
  // NOLINTNEXTLINE(performance-unnecessary-value-param): most branches move from it.
  auto operator()(std::vector<Sample> samples) const {
    if constexpr (std::same_as<Sample, at::Tensor>) {
      return detail::stack_samples(samples);
    } else if constexpr (std::same_as<Sample, std::vector<at::Tensor>>) {
      return detail::stack_fields(samples);
    } else if constexpr (std::same_as<Sample, Dict>) {
      return detail::stack_named(samples);
    } else if constexpr (std::is_floating_point_v<Sample>) {
      return detail::stack_numbers(std::vector<double>(samples.begin(), samples.end()), at::kFloat);
    } else if constexpr (std::is_integral_v<Sample>) {
      return detail::stack_numbers(std::vector<int64_t>(samples.begin(), samples.end()),
                                   std::same_as<Sample, bool> ? at::kBool : at::kLong);
    } else if constexpr (requires { samples[0].data, samples[0].target; } &&
                         detail::kIsExample<Sample>) {
      return join(column(samples, [](Sample& sample) -> auto& { return sample.data; }),
                  column(samples, [](Sample& sample) -> auto& { return sample.target; }));
    } else if constexpr (requires { std::tuple_size<Sample>::value; }) {
      return columns(samples, std::make_index_sequence<std::tuple_size_v<Sample>>());
    } else {
      return samples;
    }
  }

 private:
  template <class Sample, class Part>
  auto column(std::vector<Sample>& samples, const Part& part) const {
    return (*this)(detail::parts_of(samples, part));
  }

  template <size_t I, class Sample>
  auto column_at(std::vector<Sample>& samples) const {
    return column(samples, [](Sample& sample) -> auto& { return std::get<I>(sample); });
  }

  template <class Sample, size_t... I>
  auto columns(std::vector<Sample>& samples, std::index_sequence<I...> /*indices*/) const {
    return join(column_at<I>(samples)...);
  }

  static torch::data::Example<> join(at::Tensor data, at::Tensor target) {
    return {std::move(data), std::move(target)};
  }

  template <class... Parts>
  static std::tuple<Parts...> join(Parts... parts) {
    return {std::move(parts)...};
  }
};

}  // namespace firesteel
