#pragma once

// Every rank of a group makes these calls, in the same order and from one thread at a time. One
// that does not gets an error on all ranks. Tensors may be on any device, and ranks are the
// world's.

#include <ATen/core/Tensor.h>

#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "firesteel/core/value.h"
#include "firesteel/distributed/ranks.h"

namespace firesteel {

namespace detail {
class Channel;
}

namespace distributed {

/// Some of the processes of a job. Where it has only this one, or lacks this one, its collectives
/// return their input.
class FIRESTEEL_API Group {
 public:
  /// All processes.
  static Group world();

  const std::vector<int>& ranks() const { return ranks_; }
  int size() const { return static_cast<int>(ranks_.size()); }
  bool contains(int rank) const;
  /// Null where there is nobody to talk to.
  detail::Channel* channel() const { return channel_.get(); }

 private:
  friend FIRESTEEL_API Group new_group(std::vector<int> ranks);
  Group(std::vector<int> ranks, std::shared_ptr<detail::Channel> channel);

  std::vector<int> ranks_;
  std::shared_ptr<detail::Channel> channel_;
};

/// Every process calls it, whether it is among `ranks` or not.
FIRESTEEL_API Group new_group(std::vector<int> ranks);

enum class ReduceOp : uint8_t { sum, product, minimum, maximum, bitwise_and, bitwise_or };

/// Reduces `tensor` in place, outside autograd, and returns it.
FIRESTEEL_API at::Tensor all_reduce(const at::Tensor& tensor, ReduceOp op = ReduceOp::sum,
                                    const Group& group = Group::world());

template <class T>
  requires std::is_arithmetic_v<T>
T all_reduce(T number, ReduceOp op = ReduceOp::sum, const Group& group = Group::world());

/// The ranks' tensors joined along dimension 0, in which they may differ. Scalars give a vector.
FIRESTEEL_API at::Tensor all_gather(const at::Tensor& tensor, const Group& group = Group::world());
/// The ranks' tensors, whatever their shapes.
FIRESTEEL_API std::vector<at::Tensor> all_gather_tensors_with_shapes(
    const at::Tensor& tensor, const Group& group = Group::world());
/// The ranks' numbers, strings, lists or Dicts. Tensors in them arrive on the CPU.
FIRESTEEL_API Value::List all_gather(const Value& value, const Group& group = Group::world());

/// Overwrites `tensor` with that of rank `source`, and returns it.
FIRESTEEL_API at::Tensor broadcast(const at::Tensor& tensor, int source = 0,
                                   const Group& group = Group::world());
/// The value of rank `source`. The others may pass anything, such as `Value()`.
FIRESTEEL_API Value broadcast(const Value& value, int source = 0,
                              const Group& group = Group::world());

FIRESTEEL_API void barrier(const Group& group = Group::world());

}  // namespace distributed

namespace detail {

FIRESTEEL_API Value all_reduce_number(const Value& number, distributed::ReduceOp op,
                                      const distributed::Group& group);

/// Collectives for Firesteel's own use, which errors call `what`.
Value::List all_gather_values(const Value& value, std::string_view what,
                              const distributed::Group& group = distributed::Group::world());
Value broadcast_value(const Value& value, std::string_view what, int source = 0,
                      const distributed::Group& group = distributed::Group::world());
/// Empty on all ranks but the first.
Value::List gather_values(const Value& value, std::string_view what);
/// Overwrites `tensors` in a few large transfers.
void broadcast_tensors(at::TensorList tensors, std::string_view what, int source = 0,
                       const distributed::Group& group = distributed::Group::world());

/// The types and shapes in short, so that an agreement can tell when the ranks' differ.
std::string outline_of(at::TensorList tensors);

}  // namespace detail

template <class T>
  requires std::is_arithmetic_v<T>
T distributed::all_reduce(T number, ReduceOp op, const Group& group) {
  using Wide = std::conditional_t<std::is_integral_v<T>, int64_t, double>;
  return static_cast<T>(
      detail::all_reduce_number(static_cast<Wide>(number), op, group).template as<Wide>());
}

}  // namespace firesteel
