#pragma once

// How a step is shared among devices and processes. The trainer, the evaluator and the gradient
// accumulator ask this interface, and do not know which mechanism is behind it. To add a way of
// sharing, derive from `Sharing` and return it from `choose_sharing`.

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <memory>
#include <optional>
#include <string_view>

#include "firesteel/core/api.h"

namespace firesteel {

/// As `replicas`: every XLA device, on every host of a TPU slice. Other devices count as one.
inline constexpr int64_t all_devices = -1;

namespace detail {

/// Turns the gradients of one optimizer's parameters into their mean over all processes, each
/// weighted by its samples. `unit` is how many samples a gradient of 1 stands for in this process.
class GradientExchange {
 public:
  virtual ~GradientExchange() = default;

  /// Agrees with the other processes on the parameters. One that may skip `backward` for a batch
  /// calls this first.
  virtual void arrange(at::TensorList parameters) = 0;
  /// Runs `pass`, a backward pass. If it is the window's `last`, gradients may be sent during it.
  virtual void backward(at::TensorList parameters, double unit, bool last,
                        c10::function_ref<void()> pass) = 0;
  /// Waits for the others, and replaces the gradients with the mean. This process counted `count`
  /// samples, and the result is the count of all.
  virtual double finish(at::TensorList parameters, double unit, double count) = 0;
};

class FIRESTEEL_API Sharing {
 public:
  virtual ~Sharing() = default;

  // The batch.

  /// Whether each process reads other samples. If not, each reads the whole of every batch.
  virtual bool splits_data() const = 0;
  /// Among how many devices this process splits a batch on `device`. Throws if they are not there.
  virtual int64_t parts_on(std::optional<c10::Device> device) const = 0;
  /// Calls `copy`. Of each tensor that it copies to the device, each part gets only its own rows.
  virtual void upload(int64_t parts, c10::function_ref<void()> copy) const = 0;
  /// Splits the rows of a tensor that is on the device already. Its shape and its values stay.
  virtual void split(int64_t parts, at::Tensor& tensor) const = 0;

  // The weights, at the start and at the end of a run.

  /// Overwrites `tensors` with the main process's. An error calls the transfer `what`.
  virtual void make_equal(at::TensorList tensors, std::string_view what) const = 0;
  /// Whether a step on `device` is one program on several hosts. They all read the same batches, so
  /// they must have the same seeds, and launch the same steps.
  virtual bool spans_hosts(std::optional<c10::Device> device) const = 0;
  /// Seeds LibTorch with `new_seed(rank)` if an earlier process has the same seed for other
  /// samples, since both would draw the same dropout masks.
  virtual void separate_seeds(c10::function_ref<uint64_t(int rank)> new_seed) const = 0;

  // The gradients and the loss.

  /// Whether gradients must be exchanged between the backward pass and the optimizer, so that a
  /// step's graph must end before the optimizer. It is false where a compiler puts the exchange
  /// into the step, and on a thread that holds a `distributed::LocalScope`.
  virtual bool needs_gradients() const = 0;
  /// The exchange for these parameters, or null if they need none. Unless it `is_wanted`, only the
  /// parameters of an `auto_model` get one.
  virtual std::unique_ptr<GradientExchange> make_exchange(at::TensorList parameters,
                                                          bool is_wanted) const = 0;
  /// The loss of all processes' batches: the mean weighted by each one's `count`, or with `is_sum`
  /// the sum.
  virtual at::Tensor reduce_loss(const at::Tensor& loss, double count, bool is_sum) const = 0;

  // Layers that talk to the other processes, as a synchronized batch norm does. A step that runs
  // one cannot be recorded, and no process may skip its backward pass.

  /// Whether the program has such a layer in any model.
  virtual bool has_talking_layers() const = 0;
  /// Whether this thread has run such a layer, and its backward pass is still to come.
  virtual bool backward_talks() const = 0;
};

/// The sharing for a model on `device`. `replicas` is the option of that name. If it is empty,
/// `firesteel launch --replicas` decides.
FIRESTEEL_API std::shared_ptr<const Sharing> choose_sharing(std::optional<int64_t> replicas,
                                                            std::optional<c10::Device> device);

}  // namespace detail
}  // namespace firesteel
