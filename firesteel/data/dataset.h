#pragma once

#include <ATen/core/Tensor.h>

#include <concepts>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "firesteel/core/error.h"
#include "firesteel/data/random.h"

namespace firesteel {
namespace detail {

/// A function of `Arg`, and perhaps of the sample's generator.
template <class F, class Arg>
concept SampleFunction = std::invocable<const F&, Arg, Random&> || std::invocable<const F&, Arg>;

template <class Arg, SampleFunction<Arg> F>
auto call_with_random(const F& function, Arg argument, [[maybe_unused]] Random& random) {
  if constexpr (std::invocable<const F&, Arg, Random&>) {
    return function(std::move(argument), random);
  } else {
    return function(std::move(argument));
  }
}

template <class F, class Arg>
using SampleOf = decltype(call_with_random(std::declval<const F&>(), std::declval<Arg>(),
                                           std::declval<Random&>()));

FIRESTEEL_API std::vector<int64_t> checked_indices(const at::Tensor& indices, int64_t size);

}  // namespace detail

/// A data set: its size, and a function from an index to a sample. Copies share the function, which
/// must be safe to call from several of a loader's workers at once.
template <class SampleT>
class Dataset {
 public:
  using Sample = SampleT;

  /// `get` takes `(index)`, or `(index, Random&)` if the sample is to be random.
  template <detail::SampleFunction<int64_t> F>
  Dataset(int64_t size, F get)
      : size_(size),
        get_([get = std::make_shared<F>(std::move(get))](int64_t index, Random& random) {
          return detail::call_with_random(*get, index, random);
        }) {
    if (size < 0) detail::fail("Dataset", "expected a size of at least 0, got ", size);
  }

  int64_t size() const { return size_; }

  Sample get(int64_t index, Random& random) const {
    if (index < 0 || index >= size_) {
      detail::fail("Dataset::get", "expected an index below ", size_, ", got ", index);
    }
    return get_(index, random);
  }

  /// For a look at one sample. Its randomness depends on `index` alone.
  Sample get(int64_t index) const {
    Random random(0, {index});
    return get(index, random);
  }

  /// The results of `transform`, which takes `(sample)` or `(sample, Random&)`.
  template <detail::SampleFunction<Sample> F>
  Dataset<detail::SampleOf<F, Sample>> map(F transform) const {
    return {size_,
            [source = *this, transform = std::move(transform)](int64_t index, Random& random) {
              return detail::call_with_random(transform, source.get(index, random), random);
            }};
  }

  Dataset subset(const at::Tensor& indices) const {
    return {indices.defined() ? indices.numel() : 0,
            [source = *this, rows = detail::checked_indices(indices, size_)](
                int64_t index, Random& random) { return source.get(rows[index], random); }};
  }

 private:
  int64_t size_;
  std::function<Sample(int64_t, Random&)> get_;
};

template <detail::SampleFunction<int64_t> F>
Dataset(int64_t, F) -> Dataset<detail::SampleOf<F, int64_t>>;

/// Shuffles the indices 0 to `size` - 1 and cuts them into parts. The `fractions` add up to 1.
FIRESTEEL_API std::vector<at::Tensor> random_split(int64_t size,
                                                   const std::vector<double>& fractions,
                                                   uint64_t seed);

template <class Sample>
std::vector<Dataset<Sample>> random_split(const Dataset<Sample>& dataset,
                                          const std::vector<double>& fractions, uint64_t seed) {
  std::vector<Dataset<Sample>> parts;
  for (const at::Tensor& indices : random_split(dataset.size(), fractions, seed)) {
    parts.push_back(dataset.subset(indices));
  }
  return parts;
}

}  // namespace firesteel
