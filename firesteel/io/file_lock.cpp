#include "firesteel/io/file_lock.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <mutex>
#include <system_error>
#include <vector>

#include "firesteel/core/console.h"
#include "firesteel/io/lock_claim.h"

namespace firesteel::detail {
namespace {

// A flock lasts until every copy of its descriptor is closed, so a forked child closes its copies.
struct LockedDescriptors {
  std::mutex mutex;
  std::vector<int> all;

  static LockedDescriptors& get() {
    static auto* const locked = [] {
      pthread_atfork([] { get().mutex.lock(); }, [] { get().mutex.unlock(); }, close_in_child);
      return new LockedDescriptors;
    }();
    return *locked;
  }

  static void close_in_child() {
    for (const int descriptor : get().all) ::close(descriptor);
    get().all.clear();
    get().mutex.unlock();
  }
};

}  // namespace

FileLock::FileLock(const std::filesystem::path& file) : holder_(::getpid()) {
  reserve_standard_descriptors();
  LockedDescriptors& locked = LockedDescriptors::get();
  const std::scoped_lock guard(locked.mutex);
  descriptor_ = ::open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category());
  locked.all.push_back(descriptor_);
}

std::unique_ptr<FileLock> FileLock::try_to_take(const std::filesystem::path& file) {
  std::unique_ptr<FileLock> lock(new FileLock(file));
  if (::flock(lock->descriptor_, LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno == EWOULDBLOCK) return nullptr;
  lock->claim_ = LockClaim::try_to_make(file);
  return lock->claim_ ? std::move(lock) : nullptr;
}

FileLock::~FileLock() {
  if (holder_ != ::getpid()) return;
  // A child that was forked a moment ago may not have closed its copy yet.
  ::flock(descriptor_, LOCK_UN);
  LockedDescriptors& locked = LockedDescriptors::get();
  const std::scoped_lock guard(locked.mutex);
  std::erase(locked.all, descriptor_);
  ::close(descriptor_);
}

}  // namespace firesteel::detail
