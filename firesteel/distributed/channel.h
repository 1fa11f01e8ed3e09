#pragma once

// The collectives of one group, on c10d: Gloo for the host's tensors and NCCL for CUDA's. Those of
// other devices pass through the host. A failure throws an error that names the rank to blame.

#include <ATen/core/Tensor.h>

#include <span>

#include "firesteel/distributed/agreement.h"
#include "firesteel/distributed/transport/backends.h"
#include "firesteel/distributed/watchdog.h"

namespace firesteel::detail {

class Channel {
 public:
  /// A transfer under way. `what` names it in errors, and must outlive it.
  struct Transfer {
    std::vector<c10::intrusive_ptr<c10d::Work>> parts;
    Progress progress;
    std::string_view what;
    /// What is left to do once the parts are done.
    std::function<void()> finish;
  };

  /// `ranks` are the members' ranks in the world. All other ranks here count within the group.
  Channel(int64_t id, std::vector<int> ranks, BackendSetup setup, const std::string& address,
          Watchdog& watchdog);
  ~Channel();
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  int rank() const { return setup_.rank; }
  int size() const { return setup_.size; }
  const std::vector<int>& ranks() const { return ranks_; }
  /// Where a tensor of `device` must be for a transfer.
  static c10::Device carrier_of(c10::Device device);

  /// As `detail::agree`, in this group.
  Agreement agree(std::string_view what, const Agreement& own = {});

  /// These take contiguous tensors on their carrier, of the same size on every rank.
  Transfer start_all_reduce(const at::Tensor& tensor, c10d::ReduceOp::RedOpType op,
                            std::string_view what);
  void wait(const Transfer& transfer);
  void broadcast(const at::Tensor& tensor, int source, std::string_view what);
  std::vector<at::Tensor> all_gather(const at::Tensor& tensor, std::string_view what);
  /// Rank 0 gets each rank's bytes, which `sizes` gives the lengths of. The others get nothing.
  std::vector<at::Tensor> gather(const at::Tensor& bytes, std::span<const int64_t> sizes,
                                 std::string_view what);

 private:
  c10d::Backend& backend_for(const at::Tensor& tensor);
  template <class Start>
  Transfer start(std::string_view what, const Start& start);
  void exchange(at::Tensor& own, at::Tensor& theirs, int distance, std::string_view what);
  [[noreturn]] void report_disagreement(std::string_view what);
  [[noreturn]] void report_failure(std::string_view what);

  std::vector<int> ranks_;
  BackendSetup setup_;
  Watchdog& watchdog_;
  Progress progress_;
  c10::intrusive_ptr<c10d::Backend> gloo_;
  c10::intrusive_ptr<c10d::Backend> nccl_;
  bool will_close_ = false;  // Whether `close_at_exit` has `nccl_`.
  std::optional<std::string> failure_;
};

}  // namespace firesteel::detail
