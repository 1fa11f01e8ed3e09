#pragma once

// A batch as the inputs of a recording, for training and for inference.

#include <vector>

#include "firesteel/graph/tracer.h"
#include "firesteel/train/forward/parts.h"

namespace firesteel::detail::capture {

/// Why no recording on `device` can take the batch, or null.
const char* obstacle_in(const Parts& batch, c10::Device device);

/// Appends a dense form of `tensor` to `inputs`, unless it is undefined, and describes it in `key`.
void add_input(const at::Tensor& tensor, std::vector<at::Tensor>& inputs,
               std::vector<int64_t>& key);

/// Appends the settings of the thread and the process that decide which operators a model calls.
void describe_surroundings(c10::Device device, std::vector<int64_t>& key);

/// What a trace runs on, since each of its inputs must fill a storage of its own.
class InputCopies {
 public:
  explicit InputCopies(at::TensorList inputs);

  at::TensorList tensors() const { return copies_; }
  /// If the traced run changed the copies, this changes `inputs` alike, and makes it the obstacle.
  void pass_writes_on(at::TensorList inputs, graph::Trace& traced) const;

 private:
  std::vector<at::Tensor> copies_;
  std::vector<int64_t> versions_;
};

}  // namespace firesteel::detail::capture
