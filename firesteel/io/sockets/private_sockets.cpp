#include "firesteel/io/sockets/private_sockets.h"

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <filesystem>

#include "firesteel/core/console.h"
#include "firesteel/io/number_text.h"
#include "firesteel/io/process/private_descriptor.h"

namespace firesteel::detail {
namespace {

// 0 for any other descriptor.
ino_t inode_of_tcp_socket(int descriptor) {
  int protocol = 0;
  socklen_t size = sizeof protocol;
  struct stat status{};
  const bool is_tcp = getsockopt(descriptor, SOL_SOCKET, SO_PROTOCOL, &protocol, &size) == 0 &&
                      protocol == IPPROTO_TCP && fstat(descriptor, &status) == 0;
  return is_tcp ? status.st_ino : 0;
}

std::map<int, ino_t> tcp_sockets() {
  std::map<int, ino_t> sockets;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error);
       !error && entry != end(entry); entry.increment(error)) {
    const int descriptor = parse_number<int>(entry->path().filename().string()).value_or(-1);
    if (const ino_t inode = inode_of_tcp_socket(descriptor)) sockets[descriptor] = inode;
  }
  return sockets;
}

}  // namespace

PrivateSockets::PrivateSockets() : before_(tcp_sockets()) { reserve_standard_descriptors(); }

PrivateSockets::~PrivateSockets() {
  for (const auto& [descriptor, inode] : tcp_sockets()) {
    if (before_[descriptor] != inode) keep_from_children(descriptor);
  }
}

}  // namespace firesteel::detail
