#include "firesteel/core/error.h"
#include "firesteel/distributed/transport/backends.h"

namespace firesteel::detail {

bool has_nccl() { return false; }

c10::intrusive_ptr<c10d::Backend> make_nccl(const BackendSetup& /*setup*/) {
  fail("Distributed start-up", "this Firesteel was built without NCCL");
}

}  // namespace firesteel::detail
