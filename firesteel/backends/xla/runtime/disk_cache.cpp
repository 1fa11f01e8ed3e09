#include "firesteel/backends/xla/runtime/disk_cache.h"

#include <c10/util/ScopeExit.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <mutex>
#include <vector>

#include "firesteel/backends/xla/pjrt/discovery.h"
#include "firesteel/core/error.h"
#include "firesteel/io/durable_file.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail::xla {
namespace {

namespace files = std::filesystem;

constexpr int64_t kDefaultCacheBytes = int64_t{1} << 30;
constexpr std::string_view kEntrySuffix = ".firesteel-xla";

std::string header_for(const Fingerprint& key, std::string_view program) {
  Fingerprint checksum = key;
  checksum.add(program);
  return concat("firesteel-xla 1 ", checksum.hex(), "\n");
}

// An entry is machine code that will run, so nobody else may have been able to write it.
bool is_users_alone(const struct stat& status) {
  return (status.st_uid == ::geteuid() || status.st_uid == 0) &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// Makes the folder if it is missing, and throws if others can write in it.
void make_private_folder(const files::path& folder) {
  files::create_directories((folder / "").parent_path().parent_path());
  struct stat status{};
  if ((::mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) ||
      ::stat(folder.c_str(), &status) != 0) {
    fail("cannot create the folder " + folder.string(), std::generic_category().message(errno));
  }
  if (!is_users_alone(status)) {
    throw Error(
        concat("another user can write in ", folder.string(),
               ", and its files are code that would run (if it is yours, `chmod go-w` it)"));
  }
}

}  // namespace

std::optional<DiskCache> DiskCache::from_environment() {
  const int64_t limit =
      pjrt::positive_environment_variable("FIRESTEEL_XLA_CACHE_BYTES").value_or(kDefaultCacheBytes);
  if (const auto named = optional_variable("FIRESTEEL_XLA_CACHE")) {
    if (*named == "off") return std::nullopt;
    return DiskCache(files::absolute(*named), limit);
  }
  if (const auto caches = optional_variable("XDG_CACHE_HOME")) {
    return DiskCache(files::absolute(*caches) / "firesteel/xla", limit);
  }
  if (const auto home = optional_variable("HOME")) {
    return DiskCache(files::absolute(*home) / ".cache/firesteel/xla", limit);
  }
  return std::nullopt;
}

files::path DiskCache::path_of(const Fingerprint& key) const {
  return folder_ / concat(key.hex(), kEntrySuffix);
}

std::optional<std::string> DiskCache::load(const Fingerprint& key) const {
  // Through descriptors, so that what is read is what was checked.
  const int folder = ::open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder < 0) return std::nullopt;
  const auto close_folder = c10::make_scope_exit([folder] { ::close(folder); });
  struct stat status{};
  if (::fstat(folder, &status) != 0 || !is_users_alone(status)) return std::nullopt;
  const int file = ::openat(folder, path_of(key).filename().c_str(),
                            O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  const auto close_file = c10::make_scope_exit([file] { ::close(file); });
  if (::fstat(file, &status) != 0 || !is_users_alone(status) || status.st_size > limit_) {
    return std::nullopt;
  }
  std::string bytes(status.st_size, '\0');
  if (::read(file, bytes.data(), bytes.size()) != status.st_size) return std::nullopt;
  const size_t start = bytes.find('\n') + 1;
  const std::string_view entry = bytes;
  if (entry.substr(0, start) != header_for(key, entry.substr(start))) return std::nullopt;
  ::futimens(file, nullptr);
  return bytes.substr(start);
}

void DiskCache::store(const Fingerprint& key, std::string_view program) const {
  if (std::ssize(program) > limit_) return;
  try {
    make_private_folder(folder_);
    write_file_atomically(path_of(key), concat(header_for(key, program), program),
                          FileAccess::owner_only);
    trim();
  } catch (const std::exception& error) {
    static std::once_flag once;
    std::call_once(once, [&] {
      warn("xla: compiled programs are not being cached: ", message_of(error),
           ". Set FIRESTEEL_XLA_CACHE to another folder, or to off");
    });
  }
}

void DiskCache::trim() const {
  std::vector<std::tuple<files::file_time_type, uintmax_t, files::path>> entries;
  uintmax_t total = 0;
  remove_abandoned_partial_files(folder_);
  for (const files::directory_entry& entry : files::directory_iterator(folder_)) {
    if (entry.path().filename().string().find(kEntrySuffix) == std::string::npos) continue;
    std::error_code gone;
    const uintmax_t size = entry.file_size(gone);
    if (gone) continue;
    entries.emplace_back(entry.last_write_time(gone), size, entry.path());
    total += size;
  }
  std::ranges::sort(entries);
  for (const auto& [time, size, path] : entries) {
    if (total <= static_cast<uintmax_t>(limit_)) return;
    std::error_code gone;
    files::remove(path, gone);
    total -= size;
  }
}

}  // namespace firesteel::detail::xla
