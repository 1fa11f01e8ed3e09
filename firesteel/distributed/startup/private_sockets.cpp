#include "firesteel/distributed/startup/private_sockets.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <mutex>

#include "firesteel/core/console.h"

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
    const auto descriptor =
        static_cast<int>(std::strtol(entry->path().filename().c_str(), nullptr, 10));
    if (const ino_t inode = inode_of_tcp_socket(descriptor)) sockets[descriptor] = inode;
  }
  return sockets;
}

struct JobSockets {
  std::mutex mutex;
  std::map<int, ino_t> all;

  static JobSockets& get() {
    static auto* const sockets = [] {
      pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); }, close_in_child);
      return new JobSockets;
    }();
    return *sockets;
  }

  // A descriptor may have been closed since, and its number given to another file.
  static void close_in_child() {
    for (const auto& [descriptor, inode] : get().all) {
      if (inode_of_tcp_socket(descriptor) == inode) close(descriptor);
    }
    get().mutex.unlock();
  }
};

}  // namespace

PrivateSockets::PrivateSockets() : before_(tcp_sockets()) { reserve_standard_descriptors(); }

PrivateSockets::~PrivateSockets() {
  JobSockets& job = JobSockets::get();
  const std::scoped_lock lock(job.mutex);
  for (const auto& [descriptor, inode] : tcp_sockets()) {
    if (before_[descriptor] == inode) continue;
    job.all[descriptor] = inode;
    fcntl(descriptor, F_SETFD, FD_CLOEXEC);  // `system` and `posix_spawn` run no handler.
  }
}

}  // namespace firesteel::detail
