#include "firesteel/distributed/agreement.h"

#include "firesteel/distributed/collectives.h"
#include "firesteel/distributed/hosts.h"
#include "firesteel/distributed/world.h"

namespace firesteel::detail {

bool has_partners() { return has_peers() || has_peer_hosts(); }

Agreement agree(std::string_view what, const Agreement& own) {
  return has_peer_hosts() ? HostVote(what, own).largest()
                          : World::get().channel()->agree(what, own);
}

Value value_of_main(const Value& value, std::string_view what) {
  return has_peer_hosts() ? value_of_first_host(value, what) : broadcast_value(value, what);
}

}  // namespace firesteel::detail
