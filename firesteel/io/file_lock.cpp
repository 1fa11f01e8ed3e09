#include "firesteel/io/file_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "firesteel/io/lock_claim.h"

namespace firesteel::detail {

FileLock::FileLock(const std::filesystem::path& file) : holder_(::getpid()) {
  if (descriptor_.open(file, O_RDWR | O_CREAT, 0666) < 0)
    throw std::system_error(errno, std::generic_category());
}

std::unique_ptr<FileLock> FileLock::try_to_take(const std::filesystem::path& file) {
  std::unique_ptr<FileLock> lock(new FileLock(file));
  if (::flock(lock->descriptor_.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno == EWOULDBLOCK) return nullptr;
  lock->claim_ = LockClaim::try_to_make(file);
  return lock->claim_ ? std::move(lock) : nullptr;
}

}  // namespace firesteel::detail
