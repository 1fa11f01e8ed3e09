#pragma once

// Where rank 0 receives the other processes. Only one that shows the job's identity gets a rank,
// and learns where the store is.

#include <list>
#include <string>
#include <vector>

#include "firesteel/distributed/startup/messages.h"
#include "firesteel/io/sockets/socket.h"

namespace firesteel::detail {

class Door {
 public:
  /// Listens on the first of the place's ports that is free, or on any if it has none. `own` is
  /// rank 0's claim.
  Door(const Placement& place, const Claim& own);

  uint16_t port() const { return port_; }
  /// The addresses and the port, for a message.
  std::string location() const;

  /// Answers callers until every rank is there, which it returns, or until `deadline`.
  bool gather(Deadline deadline);
  std::vector<int> missing() const;
  /// Tells the ranks that wait why they can stop.
  void dismiss(std::string_view reason);

  /// These three are for when every rank is there. The address by which other hosts have come.
  std::string offered_address() const;
  /// For each rank, the number of its host.
  std::vector<int> nodes() const;
  /// Lets the ranks in, and goes on turning others away on a thread, so it must never be destroyed.
  void admit(uint16_t store_port, std::string_view prefix);

  /// Frees the port, though a child of `fork` may have it open.
  void shut_down() const;

 private:
  struct Caller {
    Socket socket;
    Deadline deadline;
    std::string said;
  };
  /// A rank is taken for as long as its process keeps the connection open.
  struct Seat {
    Socket socket;
    uint64_t node = 0;
  };

  int listen_on(const std::vector<std::string>& addresses, uint16_t port);
  /// Returns false once the door is shut down.
  bool serve(Deadline deadline);
  bool greet_callers(const Socket& listener);
  void answer(Socket caller, const Claim& claim);
  void vacate_if_gone(Seat& seat);

  Claim own_;
  uint16_t port_ = 0;
  std::vector<Socket> listeners_;
  std::list<Caller> callers_;
  std::vector<Seat> seats_;  // By rank. That of rank 0 has no socket.
  int seated_ = 1;
  bool is_admitted_ = false;
  bool has_warned_ = false;
};

}  // namespace firesteel::detail
