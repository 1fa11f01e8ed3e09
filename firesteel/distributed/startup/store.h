#pragma once

// The TCPStore through which the processes of a job set up Gloo and watch each other.

#include <chrono>
#include <string>
#include <torch/csrc/distributed/c10d/Store.hpp>

namespace firesteel::detail {

using StorePointer = c10::intrusive_ptr<c10d::Store>;

struct ServedStore {
  StorePointer store;
  uint16_t port;
};

/// Listens on a free port of `address`, which is in numbers, and on no other address.
ServedStore serve_store(const std::string& address);

/// Tries until the server is there, or `timeout` has passed.
StorePointer connect_store(const std::string& host, uint16_t port,
                           std::chrono::milliseconds timeout);

/// A name that no other job has, and that cannot be guessed.
std::string random_name();

}  // namespace firesteel::detail
