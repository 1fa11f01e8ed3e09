#pragma once

#include <ATen/core/Tensor.h>

#include <mutex>
#include <optional>
#include <vector>

#include "firesteel/core/value.h"

namespace firesteel {

/// The last `capacity` items, in host memory. An item is a list of tensors, with the shapes and
/// types of the first. Any threads may call any function at once.
class FIRESTEEL_API ReplayBuffer {
 public:
  /// By default the seed is drawn from LibTorch's generator.
  explicit ReplayBuffer(int64_t capacity, std::optional<uint64_t> seed = {});

  /// Copies one item, such as `{observation, action, reward}`, from any device.
  void add(const std::vector<at::Tensor>& item);
  /// Adds an item for each row of the tensors.
  void add_batch(const std::vector<at::Tensor>& rows);
  /// A batch of items, drawn uniformly with replacement.
  std::vector<at::Tensor> sample(int64_t count);

  int64_t capacity() const { return capacity_; }
  int64_t size() const;
  /// The items ever added, including those since replaced.
  int64_t added() const;

  /// Holds a copy of the items, as other threads may go on adding.
  Dict state_dict() const;
  void load_state_dict(const Dict& state);

 private:
  void append(std::string_view where, const std::vector<at::Tensor>& rows);
  std::vector<at::Tensor> allocate_like(const std::vector<at::Tensor>& rows) const;

  const int64_t capacity_;
  mutable std::mutex mutex_;
  std::vector<at::Tensor> fields_;  // Rings of `capacity_` rows.
  uint64_t seed_;
  int64_t added_ = 0;
  int64_t draws_ = 0;
};

}  // namespace firesteel
