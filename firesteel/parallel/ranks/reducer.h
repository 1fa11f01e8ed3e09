#pragma once

// Turns each rank's gradients into their weighted mean over all ranks. They travel in buckets, and
// a bucket that is full leaves while the backward pass goes on.

#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <memory>
#include <mutex>
#include <vector>

#include "firesteel/distributed/channel.h"
#include "firesteel/parallel/ranks/weak_tensor.h"

namespace firesteel::detail {

class GradientReducer {
 public:
  /// Lays out the buckets. If the parameters have changed it talks to the other ranks, so each must
  /// call it, or `backward`, for the same batches.
  void arrange(at::TensorList parameters);

  /// Runs a backward pass. A gradient of 1 in it stands for the sum over `unit` samples. If the
  /// pass is `last`, so that the gradients are final, their buckets set out during it.
  void backward(at::TensorList parameters, double unit, bool last, c10::function_ref<void()> pass);

  /// Sends what has not left, and waits. The gradients are in `unit`s, and this rank counted
  /// `count` samples. Returns the count of all ranks. A parameter that no rank used keeps no
  /// gradient.
  double finish(at::TensorList parameters, double unit, double count);

  /// For a pass that someone else runs: `begin` before any gradient is `ready`, and then `finish`.
  void begin(at::TensorList parameters, double unit);
  void ready(const at::Tensor& parameter);

 private:
  struct Slot {
    WeakTensor parameter;
    c10::Device device;
    at::ScalarType type;
    size_t bucket = 0;
    at::Tensor view;  ///< Of its bucket, laid out as the parameter is.
    bool ready = false;
    bool used = false;
  };

  struct Bucket {
    std::vector<size_t> slots;
    at::Tensor flat;
    size_t unready = 0;
    bool stale = false;  ///< A gradient changed after it had left.
    Channel::Transfer transfer;
  };

  bool fits(at::TensorList parameters) const;
  void allocate(Bucket& bucket, int64_t extra);
  void listen();
  void ready(size_t slot);
  void send(Bucket& bucket, double unit);
  void fill(Bucket& bucket, double unit);
  void fill_summary(double count);
  static void hand_back(const Slot& slot, double total);
  void reset();

  std::mutex mutex_;  // A model on several devices has a backward thread for each.
  std::vector<Slot> slots_;
  std::unordered_map<const void*, size_t> slot_of_;
  std::vector<Bucket> buckets_;
  // What the host must know: the count, which parameters were used, and which buckets are stale.
  // It is the end of the last bucket if that is on the host, to save a round trip.
  at::Tensor summary_;
  bool summary_is_apart_ = false;
  std::shared_ptr<void> listening_;
  double early_unit_ = 0;  // 0 unless buckets may set out.
  size_t sent_ = 0;
};

}  // namespace firesteel::detail
