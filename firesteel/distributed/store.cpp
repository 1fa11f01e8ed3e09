#include "firesteel/distributed/store.h"

#include <c10/util/ScopeExit.h>
#include <c10/util/error.h>
#include <netdb.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "firesteel/core/error.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kStore = "Distributed start-up";

// The store's own server would listen on every address.
std::pair<int, uint16_t> bind_loopback(uint16_t port) {
  const int socket = ::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (socket < 0 || setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) != 0 ||
      bind(socket, generic, size) != 0 || listen(socket, SOMAXCONN) != 0 ||
      getsockname(socket, generic, &size) != 0) {
    const std::string reason = c10::utils::str_error(errno);
    if (socket >= 0) close(socket);
    throw Error(reason);
  }
  return {socket, ntohs(address.sin_port)};
}

}  // namespace

ServedStore serve_store(uint16_t port, bool loopback_only) {
  c10d::TCPStoreOptions options{.port = port, .isServer = true, .waitWorkers = false};
  try {
    if (loopback_only) std::tie(options.masterListenFd, options.port) = bind_loopback(port);
    auto store = c10::make_intrusive<c10d::TCPStore>("127.0.0.1", options);
    return {store, store->getPort()};
  } catch (const std::exception& error) {
    fail(kStore, "cannot listen on port ", port, ": ", message_of(error),
         "; choose another with MASTER_PORT or --master-port");
  }
}

StorePointer connect_store(const std::string& host, uint16_t port,
                           std::chrono::milliseconds timeout) {
  try {
    return c10::make_intrusive<c10d::TCPStore>(
        host, c10d::TCPStoreOptions{.port = port, .waitWorkers = false, .timeout = timeout});
  } catch (const std::exception& error) {
    fail(kStore, "cannot reach rank 0 at ", host, ':', port, ": ", message_of(error));
  }
}

std::string own_address_towards(const std::string& host, uint16_t port) {
  const addrinfo hints{.ai_socktype = SOCK_DGRAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(), &hints, &found)) {
    fail(kStore, "cannot find the host '", host, "': ", gai_strerror(error));
  }
  const auto release = c10::make_scope_exit([found] { freeaddrinfo(found); });
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    const int socket = ::socket(entry->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (socket < 0) continue;
    const auto close_socket = c10::make_scope_exit([socket] { close(socket); });
    sockaddr_storage own{};
    socklen_t size = sizeof own;
    auto* generic = reinterpret_cast<sockaddr*>(&own);
    std::array<char, NI_MAXHOST> text{};
    if (connect(socket, entry->ai_addr, entry->ai_addrlen) == 0 &&
        getsockname(socket, generic, &size) == 0 &&
        getnameinfo(generic, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST) == 0) {
      return text.data();
    }
  }
  fail(kStore, "this host has no route to '", host, "'");
}

}  // namespace firesteel::detail
