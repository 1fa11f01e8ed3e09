#pragma once

#include <sys/types.h>

#include <map>

namespace firesteel::detail {

/// Keeps the TCP sockets that are opened while it lives from this process's children. A child that
/// held one would hide a rank's death from the others, and keep its port. LibTorch's store and Gloo
/// do not tell their sockets, so it compares the process's descriptors before and after.
class PrivateSockets {
 public:
  PrivateSockets();
  PrivateSockets(const PrivateSockets&) = delete;
  PrivateSockets& operator=(const PrivateSockets&) = delete;
  ~PrivateSockets();

 private:
  std::map<int, ino_t> before_;
};

}  // namespace firesteel::detail
