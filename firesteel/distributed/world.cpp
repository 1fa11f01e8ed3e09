#include "firesteel/distributed/world.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "firesteel/core/error.h"
#include "firesteel/io/launch/placement.h"
#include "firesteel/io/sockets/private_sockets.h"

namespace firesteel::detail {

World& World::get() {
  // Never destroyed: its threads may be blocked on a peer that is gone.
  static World* const world = [] {
    auto* made = new World();
    std::atexit([] {
      if (!world->home_.is_here()) return;  // A child of `fork` is no rank, and has no watchdog.
      world->watchdog_->leave();
      world->meeting_->leave();
    });
    return made;
  }();
  return *world;
}

World::World() {
  require_gloo();
  const PrivateSockets private_sockets;
  const Placement& place = placement();
  meeting_ = new Meeting(place);
  if (is_loopback(meeting_->own_address())) setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  watchdog_ =
      new Watchdog(meeting_->connect(), place.rank, place.world_size, meeting_->serves_store());
  std::vector<int> ranks(place.world_size);
  std::iota(ranks.begin(), ranks.end(), 0);
  channel_ = open_channel(ranks);
}

void World::require_own_process() const {
  if (home_.is_here()) return;
  fail("distributed", "this process was forked from rank ", placement().rank,
       ", and cannot speak for it. To work alone, hold a distributed::LocalScope in the child, or",
       " start a program with FIRESTEEL_DISTRIBUTED=off");
}

std::shared_ptr<Channel> World::open_channel(const std::vector<int>& ranks) {
  require_own_process();
  const PrivateSockets private_sockets;
  const int64_t id = channels_++;
  const auto own = std::ranges::find(ranks, placement().rank);
  if (own == ranks.end()) return nullptr;
  const BackendSetup setup{
      c10::make_intrusive<c10d::PrefixStore>(concat("group", id), meeting_->store()),
      static_cast<int>(own - ranks.begin()), static_cast<int>(ranks.size()),
      std::chrono::ceil<std::chrono::milliseconds>(placement().timeout)};
  return std::make_shared<Channel>(id, ranks, setup, meeting_->own_address(), *watchdog_);
}

}  // namespace firesteel::detail
