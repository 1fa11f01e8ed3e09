#include "firesteel/core/durable_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <mutex>
#include <system_error>
#include <utility>

#include "firesteel/core/error.h"

namespace firesteel::detail {
namespace {

using Path = std::filesystem::path;

constexpr std::string_view kPartialSuffix = ".firesteel-partial";
constexpr mode_t kFileMode = 0666;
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

}  // namespace

void set_file_fault_hook(FileFaultHook hook) {
  const std::scoped_lock lock(fault_hook_mutex);
  fault_hook = std::move(hook);
}

DurableFile::DurableFile(Path path) : path_(std::move(path)) {
  static std::atomic<uint64_t> serial{0};
  do {
    partial_ = folder_of(path_) / concat('.', ::getpid(), '-', serial++, kPartialSuffix);
    descriptor_ = static_cast<int>(attempt(FileOperation::create, path_, [&] {
      return ::open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, kFileMode);
    }));
  } while (descriptor_ < 0 && errno == EEXIST);
  if (descriptor_ < 0) fail_on_file("write", path_);
}

DurableFile::~DurableFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
  if (!partial_.empty()) ::unlink(partial_.c_str());
}

void DurableFile::append(std::string_view bytes) {
  overwrite(size_, bytes);
  size_ += bytes.size();
  // The disk then works while the rest is being written, and the sync has little left to do.
  if (size_ - flushed_ >= kWritebackBytes) {
    ::sync_file_range(descriptor_, static_cast<off_t>(flushed_),
                      static_cast<off_t>(size_ - flushed_), SYNC_FILE_RANGE_WRITE);
    flushed_ = size_;
  }
}

void DurableFile::overwrite(uint64_t offset, std::string_view bytes) {
  while (!bytes.empty()) {
    const auto written = attempt(FileOperation::write, path_, [&] {
      return ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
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
  step(FileOperation::sync, [this] { return ::fsync(descriptor_); });
  // An interrupted close has freed the descriptor all the same.
  step(FileOperation::close,
       [this] { return ::close(std::exchange(descriptor_, -1)) < 0 && errno != EINTR ? -1 : 0; });
  step(FileOperation::rename, [this] { return ::rename(partial_.c_str(), path_.c_str()); });
  partial_.clear();
  sync_folder(folder_of(path_));
}

void write_file_atomically(const Path& path, std::string_view content) {
  DurableFile file(path);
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

void remove_file(const Path& path) {
  const auto result = attempt(FileOperation::remove, path, [&] { return ::unlink(path.c_str()); });
  if (result < 0 && errno != ENOENT) fail_on_file("remove", path);
}

void remove_partial_files(const Path& folder) {
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename().string();
    if (name.starts_with('.') && name.ends_with(kPartialSuffix)) remove_file(entry.path());
  }
}

FolderLock::FolderLock(const Path& folder)
    : descriptor_(
          ::open((folder / ".firesteel-lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, kFileMode)) {
  if (descriptor_ < 0) fail_on_file("write to", folder);
  if (::flock(descriptor_, LOCK_EX | LOCK_NB) == 0) return;
  if (errno != EWOULDBLOCK) {
    warn("the file system of ", folder.string(), " has no locks, so keep other runs out of it");
    return;
  }
  ::close(descriptor_);
  fail(concat("cannot write to ", folder.string()),
       "another run is using this folder; stop that run, or give this one a folder of its own");
}

FolderLock::~FolderLock() { ::close(descriptor_); }

}  // namespace firesteel::detail
