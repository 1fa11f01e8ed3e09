#include <torch/csrc/distributed/c10d/ProcessGroupNCCL.hpp>

#include "firesteel/distributed/transport/backends.h"

namespace firesteel::detail {

bool has_nccl() { return true; }

c10::intrusive_ptr<c10d::Backend> make_nccl(const BackendSetup& setup) {
  auto options = c10d::ProcessGroupNCCL::Options::create();
  options->timeout = setup.timeout;
  return c10::make_intrusive<c10d::ProcessGroupNCCL>(setup.store, setup.rank, setup.size, options);
}

}  // namespace firesteel::detail
