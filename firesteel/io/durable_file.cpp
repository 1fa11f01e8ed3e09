#include "firesteel/io/durable_file.h"

#include <c10/util/ScopeExit.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <ctime>
#include <mutex>
#include <optional>
#include <set>
#include <system_error>
#include <utility>

#include "firesteel/core/error.h"
#include "firesteel/io/process/host_name.h"

namespace firesteel::detail {
namespace {

using Path = std::filesystem::path;

constexpr std::string_view kPartialSuffix = ".firesteel-partial";
constexpr uint64_t kWritebackBytes = uint64_t{32} << 20;

std::mutex fault_hook_mutex;
FileFaultHook fault_hook;

int injected_fault(FileOperation operation, const Path& path) {
  const std::scoped_lock lock(fault_hook_mutex);
  return fault_hook ? fault_hook(operation, path) : 0;
}

// Runs a system call to its end, and returns its result or -1 with errno set.
template <class Call>
int64_t attempt(FileOperation operation, const Path& path, const Call& call) {
  if (const int fault = injected_fault(operation, path)) {
    errno = fault;
    return -1;
  }
  int64_t result = 0;
  do {
    result = call();
  } while (result < 0 && errno == EINTR);
  return result;
}

[[noreturn]] void fail_on_file(std::string_view action, const Path& path) {
  const int code = errno;
  fail(concat("cannot ", action, ' ', path.string()), std::generic_category().message(code),
       code == ENOSPC || code == EDQUOT ? " (the disk is full)" : "");
}

Path folder_of(const Path& path) { return path.has_parent_path() ? path.parent_path() : "."; }

void sync_folder(const Path& folder) {
  const int descriptor = ::open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) fail_on_file("sync", folder);
  const auto result =
      attempt(FileOperation::sync_folder, folder, [&] { return ::fsync(descriptor); });
  const int code = errno;
  ::close(descriptor);
  errno = code;
  // Some network and FUSE file systems cannot sync a folder.
  if (result < 0 && code != EINVAL && code != ENOTSUP && code != ENOSYS) {
    fail_on_file("sync", folder);
  }
}

// The file that writing to `path` would replace. The system follows the links, so that its
// protection against other users' links holds.
std::optional<struct stat> replaced_by_writing(const Path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) {
    if (errno != ENOENT) fail_on_file("write", path);
    return std::nullopt;
  }
  if (!S_ISREG(status.st_mode)) fail("cannot write " + path.string(), "it is not a regular file");
  // A rename would not ask.
  if (::faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0) fail_on_file("write", path);
  return status;
}

Path past_links(Path path) {
  constexpr int kMostLinks = 40;
  std::error_code no_link;
  for (int i = 0; i < kMostLinks; ++i) {
    const Path target = std::filesystem::read_symlink(path, no_link);
    if (no_link) break;
    path = folder_of(path) / target;
  }
  return path;
}

// Gives a new file the owner, group, mode and access list of `old`. Where the system refuses one of
// them, the file stays closed to those whom it would newly let in.
void copy_access(const Path& old, const struct stat& status, int descriptor) {
  constexpr const char* kAccessList = "system.posix_acl_access";
  const bool has_group = ::fchown(descriptor, status.st_uid, status.st_gid) == 0 ||
                         ::fchown(descriptor, static_cast<uid_t>(-1), status.st_gid) == 0;
  std::string list(XATTR_SIZE_MAX, '\0');
  const ssize_t size = ::getxattr(old.c_str(), kAccessList, list.data(), list.size());
  ::fremovexattr(descriptor, kAccessList);  // The folder's default.
  const bool is_same =
      has_group && (size <= 0 || ::fsetxattr(descriptor, kAccessList, list.data(), size, 0) == 0);
  ::fchmod(descriptor, status.st_mode & (S_IRWXU | S_IRWXO | (is_same ? S_IRWXG : 0)));
}

// A partial file is named ".PROCESS-SERIAL@HOST.firesteel-partial", and its writer has a flock on
// it from before the first byte.
std::string partial_ending() { return concat('@', own_host_name(), kPartialSuffix); }

bool is_partial(const Path& path) {
  const std::string name = path.filename().string();
  return name.starts_with('.') && name.ends_with(kPartialSuffix);
}

bool is_abandoned(const Path& partial) {
  constexpr time_t kLongestPause = 3600;  // In seconds, of a writer that cannot be asked.
  const int file = ::open(partial.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return false;
  const auto close = c10::make_scope_exit([file] { ::close(file); });
  struct stat status{};
  if (::fstat(file, &status) != 0) return false;
  const bool is_old = std::time(nullptr) - status.st_mtime > kLongestPause;
  if (status.st_size == 0) return is_old;
  if (::flock(file, LOCK_SH | LOCK_NB) != 0) return errno != EWOULDBLOCK && is_old;
  // Some cluster file systems keep each host's locks to itself.
  const std::string name = partial.filename().string();
  return is_old || name.ends_with(partial_ending()) || name.find('@') == std::string::npos;
}

// Once for a folder, since listing it for each of many files would take quadratic time.
void tidy_before_first_write(const Path& folder) {
  static std::mutex mutex;
  static auto& tidied = *new std::set<Path>;
  std::unique_lock lock(mutex);
  const bool is_first = tidied.insert(folder).second;
  lock.unlock();
  if (is_first) remove_abandoned_partial_files(folder);
}

}  // namespace

void set_file_fault_hook(FileFaultHook hook) {
  const std::scoped_lock lock(fault_hook_mutex);
  fault_hook = std::move(hook);
}

DurableFile::DurableFile(Path path, FileAccess access) : path_(std::move(path)) {
  static std::atomic<uint64_t> serial{0};
  const bool is_usual = access == FileAccess::usual;
  const auto replaced = is_usual ? replaced_by_writing(path_) : std::nullopt;
  target_ = is_usual ? past_links(path_) : path_;
  tidy_before_first_write(folder_of(target_));
  do {
    partial_ = folder_of(target_) / concat('.', ::getpid(), '-', serial++, partial_ending());
    attempt(FileOperation::create, path_, [&] {
      return descriptor_.open(partial_, O_WRONLY | O_CREAT | O_EXCL,
                              is_usual && !replaced ? 0666 : 0600);
    });
  } while (descriptor_.get() < 0 && errno == EEXIST);
  if (descriptor_.get() < 0) fail_on_file("write", path_);
  ::flock(descriptor_.get(), LOCK_EX | LOCK_NB);
  if (replaced) copy_access(target_, *replaced, descriptor_.get());
}

DurableFile::~DurableFile() {
  // It is closed after a commit, and in a forked child.
  if (descriptor_.get() < 0) return;
  descriptor_.close();
  ::unlink(partial_.c_str());
}

void DurableFile::append(std::string_view bytes) {
  overwrite(size_, bytes);
  size_ += bytes.size();
  // The disk then works while the rest is being written, and the sync has little left to do.
  if (size_ - flushed_ >= kWritebackBytes) {
    ::sync_file_range(descriptor_.get(), static_cast<off_t>(flushed_),
                      static_cast<off_t>(size_ - flushed_), SYNC_FILE_RANGE_WRITE);
    flushed_ = size_;
  }
}

void DurableFile::overwrite(uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto written = attempt(FileOperation::write, path_, [&] {
      return ::pwrite(descriptor_.get(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    });
    if (written < 0) fail_on_file("write", path_);
    bytes.remove_prefix(written);
    offset += written;
  }
}

void DurableFile::commit() {
  const auto step = [this](FileOperation operation, const auto& call) {
    if (attempt(operation, path_, call) < 0) fail_on_file("write", path_);
  };
  step(FileOperation::sync, [this] { return ::fsync(descriptor_.get()); });
  // Closing reports a network file system's errors. A copy is closed, so that the lock lasts until
  // the rename. An interrupted close has freed the copy all the same.
  step(FileOperation::close, [this] {
    const int copy = ::fcntl(descriptor_.get(), F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    return copy >= 0 && ::close(copy) < 0 && errno != EINTR ? -1 : 0;
  });
  step(FileOperation::rename, [this] { return ::rename(partial_.c_str(), target_.c_str()); });
  descriptor_.close();
  sync_folder(folder_of(target_));
}

void write_file_atomically(const Path& path, std::string_view content, FileAccess access) {
  DurableFile file(path, access);
  file.append(content);
  file.commit();
}

void create_folder_durably(const Path& folder) {
  std::error_code error;
  if (folder.empty() || std::filesystem::is_directory(folder, error)) return;
  create_folder_durably(folder.parent_path());
  std::filesystem::create_directory(folder, error);
  if (error) fail(concat("cannot create the folder ", folder.string()), error.message());
  sync_folder(folder_of(folder));
}

bool link_durably(const Path& file, const Path& link) {
  const auto make = [&] { return ::link(file.c_str(), link.c_str()); };
  if (attempt(FileOperation::create, link, make) < 0) return false;
  sync_folder(folder_of(link));
  return true;
}

void remove_file(const Path& path) {
  const auto result = attempt(FileOperation::remove, path, [&] { return ::unlink(path.c_str()); });
  if (result < 0 && errno != ENOENT) fail_on_file("remove", path);
}

void remove_partial_files(const Path& folder) {
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (is_partial(entry.path())) remove_file(entry.path());
  }
}

void remove_abandoned_partial_files(const Path& folder) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error); !error && entry != end(entry);
       entry.increment(error)) {
    if (is_partial(entry->path()) && is_abandoned(entry->path())) ::unlink(entry->path().c_str());
  }
}

}  // namespace firesteel::detail
