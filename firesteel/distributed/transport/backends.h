#pragma once

// The c10d back ends. A build that lacks the headers of one has its no_*.cpp instead.

#include <torch/csrc/distributed/c10d/Backend.hpp>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace firesteel::detail {

struct BackendSetup {
  c10::intrusive_ptr<c10d::Store> store;
  int rank;
  int size;
  std::chrono::milliseconds timeout;
};

bool has_gloo();
/// Throws, and says what the build lacks, unless it has Gloo.
void require_gloo();
/// Listens on `address`, unless GLOO_SOCKET_IFNAME names an interface.
c10::intrusive_ptr<c10d::Backend> make_gloo(const BackendSetup& setup, const std::string& address);

bool has_nccl();
c10::intrusive_ptr<c10d::Backend> make_nccl(const BackendSetup& setup);

}  // namespace firesteel::detail
