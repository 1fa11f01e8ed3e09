#pragma once

// TCP sockets, for the meeting of the ranks. Addresses are text, in numbers, of IPv4 or IPv6.

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace firesteel::detail {

using Deadline = std::chrono::steady_clock::time_point;

template <class Duration>
Deadline deadline_after(Duration wait) {
  return std::chrono::steady_clock::now() + std::chrono::ceil<Deadline::duration>(wait);
}

inline bool has_passed(Deadline deadline) { return std::chrono::steady_clock::now() >= deadline; }

/// It never blocks past a deadline, raises no SIGPIPE, and is closed by `exec`. A function that
/// fails to make one returns one that is false, with the `error`.
class Socket {
 public:
  Socket() = default;
  Socket(Socket&& other) noexcept { *this = std::move(other); }
  Socket& operator=(Socket&& other) noexcept;
  ~Socket();

  /// Keeps the kernel from handing the port out, while a server may still listen on it. Port 0
  /// takes a free one.
  static Socket reserve(const std::string& address, uint16_t port);
  static Socket listen(const std::string& address, uint16_t port);
  static Socket connect(const std::string& address, uint16_t port, Deadline deadline);
  Socket accept() const;

  explicit operator bool() const { return descriptor_ >= 0; }
  int error() const { return error_; }
  int descriptor() const { return descriptor_; }
  int release() { return std::exchange(descriptor_, -1); }
  /// Ends it for the children of `fork` too.
  void shut_down() const;

  std::string own_address() const;
  uint16_t own_port() const;
  std::string peer_address() const;

  /// For a message that is small enough to be sent at once. A failure shows in the next `receive`.
  void send(const void* bytes, size_t size) const;
  enum class Received { all, too_late, closed };
  /// Reads until `bytes` has `size`. A deadline that has passed takes what is there.
  Received receive(std::string& bytes, size_t size, Deadline deadline) const;

 private:
  explicit Socket(int descriptor);
  static Socket failed(int error);

  int descriptor_ = -1;
  int error_ = 0;
};

/// Waits until one of the sockets can be read or has been closed, and returns their indices.
std::vector<size_t> wait_for_any(const std::vector<const Socket*>& sockets, Deadline deadline);

/// Throws if the name is unknown.
std::vector<std::string> addresses_of(const std::string& host);

/// The addresses of this host's interfaces.
std::vector<std::string> own_addresses();

/// The address from which this host reaches `address`. No packet is sent.
std::string own_address_towards(const std::string& address);

}  // namespace firesteel::detail
