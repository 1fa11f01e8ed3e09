#include "firesteel/distributed/world.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <random>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>

#include "firesteel/core/error.h"
#include "firesteel/core/placement.h"
#include "firesteel/distributed/ranks.h"

namespace firesteel::detail {
namespace {

constexpr auto kPollPeriod = std::chrono::milliseconds(5);

StorePointer below(const std::string& prefix, const StorePointer& store) {
  return c10::make_intrusive<c10d::PrefixStore>(prefix, store);
}

std::string new_token() {
  std::random_device random;
  return concat("firesteel/", random(), '.', random());
}

std::string hello_key(int rank) { return concat("firesteel/hello/", rank); }
std::string node_key(const std::string& session, int rank) {
  return concat(session, "/node/", rank);
}

[[noreturn]] void fail_to_meet(const std::vector<int>& missing) {
  fail("Distributed start-up", name_ranks(missing), " did not start within the time-out of ",
       placement().timeout.count(), " s. To run alone, set FIRESTEEL_DISTRIBUTED=off");
}

}  // namespace

World& World::get() {
  // Never destroyed: its threads may be blocked on a peer that is gone.
  static World* const world = [] {
    auto* made = new World();
    std::atexit([] { get().watchdog_->leave(); });
    return made;
  }();
  return *world;
}

World::World()
    : timeout_(std::chrono::ceil<std::chrono::milliseconds>(placement().timeout)),
      deadline_(std::chrono::steady_clock::now() + timeout_) {
  require_gloo();
  const Placement& place = placement();
  own_address_ = place.single_host ? "127.0.0.1" : own_address_towards(place.address, place.port);
  if (place.single_host) setenv("NCCL_SOCKET_IFNAME", "lo", /*replace=*/0);
  const bool serves = place.rank == 0 && !place.launcher_has_store;
  const StorePointer store = serves ? serve_store(place.port, place.single_host).store
                                    : connect_store(place.address, place.port, timeout_);
  store->setTimeout(timeout_);
  const std::string session = agree_on_session(*store);
  wait_for_all(*store, session);

  store_ = below(session, store);
  watchdog_ = new Watchdog(below(session, connect_store(place.address, place.port, timeout_)),
                           place.rank, place.world_size, serves);
  std::vector<int> ranks(place.world_size);
  std::iota(ranks.begin(), ranks.end(), 0);
  channel_ = open_channel(ranks);
}

// A launcher's store outlives a restart, and holds the keys of the processes that died. So rank 0
// makes up a prefix, and gives it to each rank under a key that only that process knows.
std::string World::agree_on_session(c10d::Store& store) const {
  std::string token = new_token();
  if (placement().rank == 0) return token;
  store.set(hello_key(placement().rank), token);
  while (!store.check({token})) {
    if (std::chrono::steady_clock::now() > deadline_) fail_to_meet({0});
    std::this_thread::sleep_for(kPollPeriod);
  }
  return store.get_to_str(token);
}

void World::wait_for_all(c10d::Store& store, const std::string& session) {
  const Placement& place = placement();
  store.set(node_key(session, place.rank),
            place.node.empty() ? distributed::hostname() : place.node);
  std::vector<int> missing(place.world_size);
  std::iota(missing.begin(), missing.end(), 0);
  const auto has_come = [&](int rank) { return store.check({node_key(session, rank)}); };
  while (std::erase_if(missing, has_come), !missing.empty()) {
    if (std::chrono::steady_clock::now() > deadline_) fail_to_meet(missing);
    for (const int rank : missing) {
      if (place.rank == 0 && store.check({hello_key(rank)})) {
        store.set(store.get_to_str(hello_key(rank)), session);
      }
    }
    std::this_thread::sleep_for(kPollPeriod);
  }

  std::vector<std::string> names;
  for (int rank = 0; rank < place.world_size; ++rank) {
    const std::string name = store.get_to_str(node_key(session, rank));
    nodes_.push_back(static_cast<int>(std::ranges::find(names, name) - names.begin()));
    if (nodes_.back() == std::ssize(names)) names.push_back(name);
  }
}

std::shared_ptr<Channel> World::open_channel(const std::vector<int>& ranks) {
  const int64_t id = channels_++;
  const auto own = std::ranges::find(ranks, placement().rank);
  if (own == ranks.end()) return nullptr;
  const BackendSetup setup{below(concat("group", id), store_),
                           static_cast<int>(own - ranks.begin()), static_cast<int>(ranks.size()),
                           timeout_};
  return std::make_shared<Channel>(id, ranks, setup, own_address_, *watchdog_);
}

}  // namespace firesteel::detail
