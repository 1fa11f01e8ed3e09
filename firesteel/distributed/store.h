#pragma once

// The TCPStore at which the processes of a job meet.

#include <chrono>
#include <string>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace firesteel::detail {

using StorePointer = c10::intrusive_ptr<c10d::Store>;

struct ServedStore {
  StorePointer store;
  uint16_t port;
};

/// Listens on loopback or on every address. Port 0 takes a free one.
ServedStore serve_store(uint16_t port, bool loopback_only);

/// Tries until the server is there, or `timeout` has passed.
StorePointer connect_store(const std::string& host, uint16_t port,
                           std::chrono::milliseconds timeout);

/// The address from which this host reaches `host`. No packet is sent.
std::string own_address_towards(const std::string& host, uint16_t port);

}  // namespace firesteel::detail
