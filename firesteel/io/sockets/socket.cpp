#include "firesteel/io/sockets/socket.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>

#include "firesteel/core/error.h"
#include "firesteel/io/input_file.h"
#include "firesteel/io/launch/placement.h"

namespace firesteel::detail {
namespace {

constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;

struct Endpoint {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  sockaddr* get() { return reinterpret_cast<sockaddr*>(&storage); }
  // Both families have it in the same place.
  uint16_t port() { return ntohs(reinterpret_cast<sockaddr_in*>(&storage)->sin_port); }
};

Endpoint endpoint_of(const std::string& address, uint16_t port) {
  const addrinfo hints{.ai_flags = AI_NUMERICHOST};
  addrinfo* found = nullptr;
  if (getaddrinfo(address.c_str(), std::to_string(port).c_str(), &hints, &found) != 0) {
    fail(kStartUp, "expected an address in numbers, got ", in_quotes(address));
  }
  Endpoint endpoint{.size = found->ai_addrlen};
  std::memcpy(&endpoint.storage, found->ai_addr, endpoint.size);
  freeaddrinfo(found);
  return endpoint;
}

Endpoint end_of(int descriptor, int (*ask)(int, sockaddr*, socklen_t*)) {
  Endpoint endpoint;
  ask(descriptor, endpoint.get(), &endpoint.size);
  return endpoint;
}

std::string in_numbers(const sockaddr* address) {
  std::array<char, NI_MAXHOST> text{};
  const socklen_t size = address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  getnameinfo(address, size, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
  return text.data();
}

void add_once(std::vector<std::string>& addresses, const sockaddr* address) {
  std::string text = in_numbers(address);
  if (std::ranges::count(addresses, text) == 0) addresses.push_back(std::move(text));
}

bool poll_until(std::vector<pollfd>& watched, Deadline deadline) {
  while (true) {
    const auto left =
        std::chrono::ceil<std::chrono::milliseconds>(deadline - std::chrono::steady_clock::now());
    const int ready = poll(watched.data(), watched.size(), std::max<int64_t>(left.count(), 0));
    if (ready >= 0 || errno != EINTR) return ready > 0;
  }
}

}  // namespace

Socket::Socket(int descriptor) : descriptor_(descriptor), error_(descriptor < 0 ? errno : 0) {
  const int on = 1;
  if (descriptor < 0) return;
  setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
  setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
}

Socket Socket::failed(int error) {
  Socket none;
  none.error_ = error;
  return none;
}

Socket& Socket::operator=(Socket&& other) noexcept {
  if (*this) close(descriptor_);
  descriptor_ = other.release();
  error_ = other.error_;
  return *this;
}

Socket::~Socket() {
  if (*this) close(descriptor_);
}

Socket Socket::reserve(const std::string& address, uint16_t port) {
  Endpoint own = endpoint_of(address, port);
  Socket made(socket(own.storage.ss_family, SOCK_STREAM | kSocketFlags, 0));
  if (made && bind(made.descriptor_, own.get(), own.size) != 0) return failed(errno);
  return made;
}

Socket Socket::listen(const std::string& address, uint16_t port) {
  Socket made = reserve(address, port);
  if (made && ::listen(made.descriptor_, SOMAXCONN) != 0) return failed(errno);
  return made;
}

Socket Socket::connect(const std::string& address, uint16_t port, Deadline deadline) {
  Endpoint peer = endpoint_of(address, port);
  Socket made(socket(peer.storage.ss_family, SOCK_STREAM | kSocketFlags, 0));
  if (!made) return made;
  if (::connect(made.descriptor_, peer.get(), peer.size) != 0 && errno != EINPROGRESS) {
    return failed(errno);
  }
  std::vector<pollfd> watched{{.fd = made.descriptor_, .events = POLLOUT}};
  int error = ETIMEDOUT;
  socklen_t size = sizeof error;
  if (poll_until(watched, deadline))
    getsockopt(made.descriptor_, SOL_SOCKET, SO_ERROR, &error, &size);
  if (error != 0) return failed(error);
  // Where nothing listens, the kernel may pick that very port, and connect the socket to itself.
  if (made.own_port() == port && made.own_address() == address) return failed(ECONNREFUSED);
  return made;
}

Socket Socket::accept() const {
  return Socket(accept4(descriptor_, nullptr, nullptr, kSocketFlags));
}

void Socket::shut_down() const { shutdown(descriptor_, SHUT_RDWR); }

std::string Socket::own_address() const {
  return in_numbers(end_of(descriptor_, getsockname).get());
}

uint16_t Socket::own_port() const { return end_of(descriptor_, getsockname).port(); }

std::string Socket::peer_address() const {
  return in_numbers(end_of(descriptor_, getpeername).get());
}

void Socket::send(const void* bytes, size_t size) const {
  if (::send(descriptor_, bytes, size, MSG_NOSIGNAL) != static_cast<ssize_t>(size)) shut_down();
}

Socket::Received Socket::receive(std::string& bytes, size_t size, Deadline deadline) const {
  std::vector<pollfd> watched{{.fd = descriptor_, .events = POLLIN}};
  while (bytes.size() < size) {
    if (!poll_until(watched, deadline)) return Received::too_late;
    std::string piece(size - bytes.size(), '\0');
    const ssize_t count = recv(descriptor_, piece.data(), piece.size(), 0);
    if (count == 0 || (count < 0 && errno != EAGAIN)) return Received::closed;
    if (count > 0) bytes.append(piece, 0, count);
  }
  return Received::all;
}

std::vector<size_t> wait_for_any(const std::vector<const Socket*>& sockets, Deadline deadline) {
  std::vector<pollfd> watched;
  watched.reserve(sockets.size());
  for (const Socket* socket : sockets) watched.push_back({socket->descriptor(), POLLIN, 0});
  poll_until(watched, deadline);
  std::vector<size_t> ready;
  for (size_t i = 0; i < watched.size(); ++i) {
    if (watched[i].revents != 0) ready.push_back(i);
  }
  return ready;
}

std::vector<std::string> addresses_of(const std::string& host) {
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &hints, &found)) {
    fail(kStartUp, "cannot find the host ", in_quotes(host), ": ", gai_strerror(error),
         ". Set MASTER_ADDR or --master-addr to the address of rank 0's host");
  }
  std::vector<std::string> addresses;
  for (const addrinfo* entry = found; entry != nullptr; entry = entry->ai_next) {
    add_once(addresses, entry->ai_addr);
  }
  freeaddrinfo(found);
  return addresses;
}

std::vector<std::string> own_addresses() {
  std::vector<std::string> addresses;
  ifaddrs* found = nullptr;
  if (getifaddrs(&found) != 0) return addresses;
  for (const ifaddrs* entry = found; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr || (entry->ifa_flags & IFF_UP) == 0) continue;
    const auto* six = reinterpret_cast<const sockaddr_in6*>(entry->ifa_addr);
    const int family = entry->ifa_addr->sa_family;
    if (family == AF_INET || (family == AF_INET6 && !IN6_IS_ADDR_LINKLOCAL(&six->sin6_addr))) {
      add_once(addresses, entry->ifa_addr);
    }
  }
  freeifaddrs(found);
  return addresses;
}

std::string own_address_towards(const std::string& address) {
  Endpoint peer = endpoint_of(address, 1);
  const int probe = socket(peer.storage.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0);
  const bool has_route = ::connect(probe, peer.get(), peer.size) == 0;
  Endpoint own = end_of(probe, getsockname);
  close(probe);
  if (!has_route) fail(kStartUp, "this host has no route to ", address);
  return in_numbers(own.get());
}

}  // namespace firesteel::detail
