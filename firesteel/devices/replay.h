#pragma once

// What a device offers to the trainer's capture: a function is run once, and recorded as it runs.

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <memory>
#include <string>
#include <vector>

namespace firesteel::detail {

/// The function to record. It takes no arguments, since it holds the inputs itself.
using RecordedBody = c10::function_ref<std::vector<at::Tensor>()>;

/// What a function changes besides its inputs.
struct Effects {
  std::vector<at::Tensor> changed;
  std::vector<at::Generator> generators;
};

/// A recorded function, which runs again with no autograd and no tracing.
class Replay {
 public:
  virtual ~Replay() = default;

  /// Takes tensors of the recorded inputs' shapes, strides and types, and returns new outputs.
  /// Every other tensor that the function read is read anew, each that it changed in place is
  /// changed again, and random operators draw new values.
  virtual std::vector<at::Tensor> run(at::TensorList inputs) = 0;

  virtual Effects effects() const = 0;
  /// Whether a tensor that the function read has been replaced or moved since.
  virtual bool is_stale() const { return false; }
};

struct Recording {
  /// Of the run that was recorded. An undefined output stays undefined in each replay.
  std::vector<at::Tensor> outputs;
  /// Null if the function cannot be replayed.
  std::unique_ptr<Replay> replay;
  /// Why it cannot, in words for the user.
  std::string obstacle;
};

}  // namespace firesteel::detail
