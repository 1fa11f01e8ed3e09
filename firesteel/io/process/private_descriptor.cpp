#include "firesteel/io/process/private_descriptor.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <optional>

#include "firesteel/core/console.h"

namespace firesteel::detail {
namespace {

using FileIdentity = std::optional<std::pair<dev_t, ino_t>>;

FileIdentity identity_of_descriptor(int descriptor) {
  struct stat status{};
  if (::fstat(descriptor, &status) != 0) return std::nullopt;
  return std::pair(status.st_dev, status.st_ino);
}

struct ClosedInChildren {
  std::mutex mutex;
  // Another library's descriptor has an identity, since its number may since have passed to another
  // file.
  std::map<int, FileIdentity> descriptors;

  static ClosedInChildren& get() {
    static auto* const all = [] {
      pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); }, close_in_child);
      return new ClosedInChildren;
    }();
    return *all;
  }

  static void close_in_child() {
    for (const auto& [descriptor, identity] : get().descriptors) {
      if (!identity || identity_of_descriptor(descriptor) == identity) ::close(descriptor);
    }
    get().descriptors.clear();
    get().mutex.unlock();
  }
};

}  // namespace

int PrivateDescriptor::open(const std::filesystem::path& path, int flags, mode_t mode) {
  close();
  home_ = {};
  reserve_standard_descriptors();
  ClosedInChildren& all = ClosedInChildren::get();
  const std::scoped_lock lock(all.mutex);  // No fork comes between opening and listing it.
  descriptor_ = ::open(path.c_str(), flags | O_CLOEXEC, mode);
  if (descriptor_ >= 0) all.descriptors[descriptor_] = std::nullopt;
  return descriptor_;
}

void PrivateDescriptor::close() {
  if (get() >= 0) {
    // A child that was forked a moment ago may not have closed its copy yet.
    ::flock(descriptor_, LOCK_UN);
    ClosedInChildren& all = ClosedInChildren::get();
    const std::scoped_lock lock(all.mutex);
    all.descriptors.erase(descriptor_);
    ::close(descriptor_);
  }
  descriptor_ = -1;
}

void keep_from_children(int descriptor) {
  const FileIdentity identity = identity_of_descriptor(descriptor);
  if (!identity) return;
  ::fcntl(descriptor, F_SETFD, FD_CLOEXEC);  // `system` and `posix_spawn` run no fork handler.
  ClosedInChildren& all = ClosedInChildren::get();
  const std::scoped_lock lock(all.mutex);
  all.descriptors[descriptor] = identity;
}

}  // namespace firesteel::detail
