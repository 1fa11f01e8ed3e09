#include "firesteel/core/error.h"
#include "firesteel/distributed/transport/backends.h"

namespace firesteel::detail {

bool has_gloo() { return false; }

void require_gloo() {
  fail("Distributed start-up",
       "this Firesteel was built without Gloo's headers, so it trains in one process only. Install",
       " them (Debian's libgloo-dev) or pass -DFIRESTEEL_GLOO_INCLUDE_DIR=DIR, and build again");
}

c10::intrusive_ptr<c10d::Backend> make_gloo(const BackendSetup& /*setup*/,
                                            const std::string& /*address*/) {
  require_gloo();
  return nullptr;
}

}  // namespace firesteel::detail
