#include "firesteel/distributed/startup/store.h"

#include <c10/util/error.h>

#include <random>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "firesteel/core/error.h"
#include "firesteel/io/launch/placement.h"
#include "firesteel/io/sockets/socket.h"

namespace firesteel::detail {

ServedStore serve_store(const std::string& address) {
  // The store's own server would listen on every address.
  Socket listener = Socket::listen(address, 0);
  if (!listener) {
    fail(kStartUp, "cannot listen on ", address, ": ", c10::utils::str_error(listener.error()));
  }
  c10d::TCPStoreOptions options{
      .port = listener.own_port(), .isServer = true, .waitWorkers = false};
  options.masterListenFd = listener.release();
  try {
    return {c10::make_intrusive<c10d::TCPStore>(address, options), options.port};
  } catch (const std::exception& error) {
    fail(kStartUp, "cannot serve the store on ", address, ": ", message_of(error));
  }
}

StorePointer connect_store(const std::string& host, uint16_t port,
                           std::chrono::milliseconds timeout) {
  try {
    return c10::make_intrusive<c10d::TCPStore>(
        host, c10d::TCPStoreOptions{.port = port, .waitWorkers = false, .timeout = timeout});
  } catch (const std::exception& error) {
    fail(kStartUp, "cannot reach the job's store at ", host, ':', port, ": ", message_of(error));
  }
}

std::string random_name() {
  std::random_device random;
  return concat(std::hex, random(), '.', random(), '.', random(), '.', random());
}

}  // namespace firesteel::detail
