#include "firesteel/xla/runtime/disk_cache.h"

#include <algorithm>
#include <fstream>
#include <mutex>
#include <vector>

#include "firesteel/core/durable_file.h"
#include "firesteel/core/error.h"
#include "firesteel/xla/pjrt/discovery.h"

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

}  // namespace

std::optional<DiskCache> DiskCache::from_environment() {
  const int64_t limit =
      pjrt::positive_environment_variable("FIRESTEEL_XLA_CACHE_BYTES").value_or(kDefaultCacheBytes);
  if (const auto named = pjrt::environment_variable("FIRESTEEL_XLA_CACHE")) {
    if (*named == "off") return std::nullopt;
    return DiskCache(files::absolute(*named), limit);
  }
  if (const auto caches = pjrt::environment_variable("XDG_CACHE_HOME")) {
    return DiskCache(files::path(*caches) / "firesteel/xla", limit);
  }
  if (const auto home = pjrt::environment_variable("HOME")) {
    return DiskCache(files::path(*home) / ".cache/firesteel/xla", limit);
  }
  return std::nullopt;
}

files::path DiskCache::path_of(const Fingerprint& key) const {
  return folder_ / concat(key.hex(), kEntrySuffix);
}

std::optional<std::string> DiskCache::load(const Fingerprint& key) const {
  const files::path path = path_of(key);
  std::error_code error;
  const uintmax_t size = files::file_size(path, error);
  if (error || size > static_cast<uintmax_t>(limit_)) return std::nullopt;
  std::string bytes(size, '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), static_cast<std::streamsize>(size));
  const size_t start = bytes.find('\n') + 1;
  const std::string_view entry = bytes;
  if (entry.substr(0, start) != header_for(key, entry.substr(start))) return std::nullopt;
  files::last_write_time(path, files::file_time_type::clock::now(), error);
  return bytes.substr(start);
}

void DiskCache::store(const Fingerprint& key, std::string_view program) const {
  if (std::ssize(program) > limit_) return;
  try {
    // An entry is code that will run, so a new folder is the user's alone.
    if (files::create_directories(folder_)) files::permissions(folder_, files::perms::owner_all);
    write_file_atomically(path_of(key), concat(header_for(key, program), program));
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
  for (const files::directory_entry& entry : files::directory_iterator(folder_)) {
    // This takes in what a killed writer left, too.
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
