#pragma once

#include <ATen/core/Tensor.h>

#include <optional>

#include "firesteel/core/api.h"

namespace firesteel {

/// As `replicas`: every XLA device, on every host of a TPU slice. Other devices count as one.
inline constexpr int64_t all_devices = -1;

namespace detail {

/// `firesteel launch --replicas` sets it.
inline constexpr const char* kReplicasVariable = "FIRESTEEL_REPLICAS";

/// Among how many devices a step on `device` splits its batch. Throws if they are not there.
FIRESTEEL_API int64_t count_replicas(std::optional<int64_t> option,
                                     std::optional<c10::Device> device);

/// Deals the rows of an XLA tensor out to the replicas. Its shape and its values stay.
FIRESTEEL_API void split_among(int64_t replicas, at::Tensor& tensor);

/// Sends each replica from `device` on one of these host numbers, and tells whether all got the
/// same.
FIRESTEEL_API bool replicas_agree(const at::Tensor& numbers, c10::Device device);

/// While it lives, what this thread copies to an XLA device goes to the replicas in parts.
class FIRESTEEL_API SplitUploads {
 public:
  explicit SplitUploads(int64_t replicas);
  ~SplitUploads();
  SplitUploads(const SplitUploads&) = delete;
  SplitUploads& operator=(const SplitUploads&) = delete;

  static int64_t current();

 private:
  int64_t outer_;
};

}  // namespace detail
}  // namespace firesteel
