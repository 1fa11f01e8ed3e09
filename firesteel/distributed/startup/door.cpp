#include "firesteel/distributed/startup/door.h"

#include <c10/util/error.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <thread>

#include "firesteel/core/error.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {
namespace {

// For a caller to send its claim.
constexpr auto kTimeToClaim = std::chrono::seconds(60);

// A host cannot tell by which address the others know it if its own name for itself is loopback, as
// "localhost" is and as Debian makes a host's name, or if it is behind a translating router.
std::vector<std::string> addresses_to_listen_on(const Placement& place) {
  std::vector<std::string> addresses = addresses_of(place.address);
  if (place.hosts == Placement::Hosts::one) return addresses;
  const bool is_chosen = addresses == std::vector{place.address} && place.address != kLoopback &&
                         place.address != "::1";
  const auto is_usable = [&](const std::string& address) {
    const bool is_wildcard = address == "0.0.0.0" || address == "::";
    return (is_chosen || !is_loopback(address)) && !is_wildcard && Socket::reserve(address, 0);
  };
  if (std::ranges::any_of(addresses, is_usable)) return addresses;
  std::erase_if(addresses, [](const std::string& address) { return !is_loopback(address); });
  for (std::string& address : own_addresses()) {
    if (std::ranges::count(addresses, address) == 0) addresses.push_back(std::move(address));
  }
  return addresses;
}

// Each rank has a connection to the door, two to the store and one to Gloo.
void allow_descriptors_for(int world_size) {
  rlimit limit{};
  const rlim_t wanted = 4 * static_cast<rlim_t>(world_size) + 512;
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur >= wanted) return;
  limit.rlim_cur = std::min(wanted, limit.rlim_max);
  setrlimit(RLIMIT_NOFILE, &limit);
}

void reply(const Socket& socket, Answer::Kind kind, std::string_view text = "") {
  const Answer answer{.kind = kind, .text = decltype(Answer::text)(text)};
  socket.send(&answer, sizeof answer);
}

}  // namespace

Door::Door(const Placement& place, const Claim& own) : own_(own), seats_(own.world_size) {
  seats_[0].node = own.node;
  allow_descriptors_for(own.world_size);
  const std::vector<std::string> addresses = addresses_to_listen_on(place);
  // A port that is free on one address may be taken on the next.
  const std::vector<uint16_t> ports = place.ports.empty() ? std::vector<uint16_t>(4) : place.ports;
  int error = 0;
  for (const uint16_t port : ports) {
    error = listen_on(addresses, port);
    if (error == 0) return;
  }
  fail(
      kStartUp, "cannot listen on port ", ports.back(), " of ", in_quotes(place.address), ": ",
      c10::utils::str_error(error),
      error == EADDRINUSE ? ". Another job has it, or another process has rank 0 too" : "",
      ". Choose another port with MASTER_PORT or --master-port; a program that a rank starts needs",
      " FIRESTEEL_DISTRIBUTED=off");
}

int Door::listen_on(const std::vector<std::string>& addresses, uint16_t port) {
  listeners_.clear();
  int error = EADDRNOTAVAIL;
  for (const std::string& address : addresses) {
    Socket listener = Socket::listen(address, port);
    if (listener) {
      port_ = port = listener.own_port();
      listeners_.push_back(std::move(listener));
    } else if (error = listener.error(); error != EADDRNOTAVAIL && error != EAFNOSUPPORT) {
      return error;
    }
  }
  return listeners_.empty() ? error : 0;
}

std::string Door::location() const {
  std::vector<std::string> addresses;
  addresses.reserve(listeners_.size());
  for (const Socket& listener : listeners_) addresses.push_back(listener.own_address());
  return concat("port ", port_, " of ", short_list(addresses));
}

bool Door::gather(Deadline deadline) {
  while (seated_ < own_.world_size && !has_passed(deadline)) {
    serve(deadline);
    if (seated_ < own_.world_size && !has_passed(deadline)) continue;
    for (Seat& seat : seats_) vacate_if_gone(seat);
  }
  return seated_ == own_.world_size;
}

std::vector<int> Door::missing() const {
  std::vector<int> ranks;
  for (int rank = 1; rank < own_.world_size; ++rank) {
    if (!seats_[rank].socket) ranks.push_back(rank);
  }
  return ranks;
}

void Door::dismiss(std::string_view reason) {
  for (const Seat& seat : seats_) {
    if (seat.socket) reply(seat.socket, Answer::Kind::refused, reason);
  }
}

bool Door::serve(Deadline deadline) {
  std::vector<const Socket*> sockets;
  std::vector<Caller*> callers;
  sockets.reserve(listeners_.size() + callers_.size());
  for (const Socket& listener : listeners_) sockets.push_back(&listener);
  for (Caller& caller : callers_) {
    sockets.push_back(&caller.socket);
    callers.push_back(&caller);
  }
  for (const size_t ready : wait_for_any(sockets, deadline)) {
    if (ready < listeners_.size()) {
      if (!greet_callers(listeners_[ready])) return false;
      continue;
    }
    Caller& caller = *callers[ready - listeners_.size()];
    const auto received = caller.socket.receive(caller.said, sizeof(Claim), {});
    if (received == Socket::Received::closed) caller.socket = {};
    if (received == Socket::Received::all) {
      answer(std::move(caller.socket), number_at<Claim>(caller.said, 0));
    }
  }
  callers_.remove_if([](const Caller& one) { return !one.socket || has_passed(one.deadline); });
  return true;
}

bool Door::greet_callers(const Socket& listener) {
  Socket caller;
  while ((caller = listener.accept())) {
    caller.send(kGreeting.data(), kGreeting.size());
    callers_.push_back({std::move(caller), deadline_after(kTimeToClaim), ""});
  }
  if (caller.error() == EMFILE || caller.error() == ENFILE) {
    // The caller that has been silent for longest makes room.
    if (!callers_.empty()) {
      callers_.front().deadline = {};
    } else if (is_admitted_) {
      std::this_thread::sleep_for(std::chrono::seconds(1));
    } else {
      fail(kStartUp, "rank 0 cannot take ", own_.world_size,
           " ranks: ", c10::utils::str_error(caller.error()), ". Raise `ulimit -n`");
    }
  }
  return caller.error() != EINVAL && caller.error() != EBADF && caller.error() != ENOTSOCK;
}

void Door::answer(Socket caller, const Claim& claim) {
  using Kind = Answer::Kind;
  if (!own_.job.matches(claim.job)) {
    if (!is_admitted_ && !std::exchange(has_warned_, true)) {
      warn("rank 0 has turned away a process of another job, from ", caller.peer_address());
    }
    return reply(caller, Kind::other_job);
  }
  if (claim.world_size != own_.world_size || claim.rank < 1 || claim.rank >= own_.world_size) {
    return reply(caller, Kind::refused,
                 concat("this process is rank ", claim.rank, " of ", claim.world_size,
                        ", and the job has ", own_.world_size, " ranks. Give all the same number"));
  }
  Seat& seat = seats_[claim.rank];
  vacate_if_gone(seat);
  if (seat.socket) {
    return reply(
        caller, Kind::refused,
        concat("a process at ", seat.socket.peer_address(), " is rank ", claim.rank,
               " already. Give each process its own rank, and each job its own",
               " MASTER_PORT. A program that a rank starts needs", " FIRESTEEL_DISTRIBUTED=off"));
  }
  reply(caller, is_admitted_ ? Kind::later : Kind::seated);
  if (is_admitted_) return;
  seat = {std::move(caller), claim.node};
  ++seated_;
}

void Door::vacate_if_gone(Seat& seat) {
  std::string nothing;
  if (!seat.socket || seat.socket.receive(nothing, 1, {}) == Socket::Received::too_late) return;
  seat.socket = {};
  --seated_;
}

std::string Door::offered_address() const {
  for (int rank = 1; rank < own_.world_size; ++rank) {
    std::string address = seats_[rank].socket.own_address();
    if (!is_loopback(address)) return address;
  }
  return seats_.back().socket.own_address();
}

std::vector<int> Door::nodes() const {
  std::map<uint64_t, int> numbers;
  std::vector<int> nodes;
  nodes.reserve(seats_.size());
  for (const Seat& seat : seats_) {
    nodes.push_back(numbers.emplace(seat.node, numbers.size()).first->second);
  }
  return nodes;
}

void Door::admit(uint16_t store_port, std::string_view prefix) {
  const std::string offered = offered_address();
  std::erase_if(listeners_, [&](const Socket& one) { return one.own_address() != offered; });
  for (int rank = 1; rank < own_.world_size; ++rank) {
    const Socket& socket = seats_[rank].socket;
    const Answer answer{.kind = Answer::Kind::admitted,
                        .store_port = store_port,
                        .store_address = decltype(Answer::store_address)(
                            socket.own_address() == offered ? "" : offered),
                        .text = decltype(Answer::text)(prefix)};
    socket.send(&answer, sizeof answer);
  }
  is_admitted_ = true;
  std::thread([this] {
    while (serve(deadline_after(kTimeToClaim))) {
    }
  }).detach();
}

void Door::shut_down() const {
  for (const Socket& listener : listeners_) listener.shut_down();
}

}  // namespace firesteel::detail
