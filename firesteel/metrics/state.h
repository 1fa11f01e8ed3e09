#pragma once

#include <ATen/core/Tensor.h>

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "firesteel/core/value.h"

namespace firesteel {

namespace detail {
struct MetricStateAccess;
}

/// The size, mean and scatter of a set of vectors, in float64.
struct Moments {
  at::Tensor count;    ///< `[]`
  at::Tensor mean;     ///< `[d]`
  at::Tensor scatter;  ///< `[d, d]`: the sum of `(x - mean)(x - mean)^T`.
};

/// What a metric has gathered, by name. An entry appears when it is first written, and the way it
/// is written says how it merges. No writer waits for the device. Integers are kept as int64, and
/// sums of reals as float64.
class FIRESTEEL_API MetricState {
 public:
  /// Sums, element by element.
  void add(std::string_view name, const at::Tensor& amount);
  template <std::integral T>
  void add(std::string_view name, T amount) {
    add_integer(name, static_cast<int64_t>(amount));
  }
  void add(std::string_view name, double amount);
  /// Counts how often each index in `[0, bins)` occurs in an int64 tensor. Others are left out.
  void tally(std::string_view name, const at::Tensor& indices, int64_t bins);
  void maximum(std::string_view name, const at::Tensor& value);
  void minimum(std::string_view name, const at::Tensor& value);
  /// Keeps a copy of `rows`. `at` joins all of them along dimension 0.
  void append(std::string_view name, const at::Tensor& rows);
  /// Gathers the moments of `rows`, `[n, d]`, or of those where `keep`, `[n]`, is true.
  void observe(std::string_view name, const at::Tensor& rows, const at::Tensor& keep = {});
  /// Replaces the entry. Merging takes the mean.
  void set(std::string_view name, const at::Tensor& value);
  /// Replaces the entry. Merging takes the sum.
  void set_sum(std::string_view name, const at::Tensor& value);
  /// Records a number that every batch and shard must share, such as the number of classes.
  void fix(std::string_view name, int64_t value);
  /// Counts the true elements of `bad`. If there are any, `compute` says "expected `wanted`".
  void reject(const at::Tensor& bad, std::string_view wanted);

  bool contains(std::string_view name) const;
  at::Tensor at(std::string_view name) const;
  Moments moments(std::string_view name) const;
  int64_t fixed(std::string_view name) const;

  Dict state_dict() const;
  void load_state_dict(const Dict& state);

 private:
  friend struct detail::MetricStateAccess;

  enum class MergeRule : uint8_t { sum, maximum, minimum, rows, moments, mean, fixed, rejected };
  struct StateEntry {
    std::string name;
    MergeRule kind;
    std::vector<at::Tensor> parts;
    int64_t number = 0;  // The fixed value, or how many states a mean stands for.
  };

  void add_integer(std::string_view name, int64_t amount);
  void combine(std::string_view name, MergeRule kind, const at::Tensor& value);
  void combine(std::string_view name, const Moments& batch);
  StateEntry* find(std::string_view name, MergeRule kind);
  const StateEntry& entry(std::string_view name) const;

  std::vector<StateEntry> entries_;
};

}  // namespace firesteel
