#include "firesteel/formats/hub/blob.h"

#include <fcntl.h>
#include <sha1.h>
#include <sha2.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <array>
#include <random>
#include <system_error>

#include "firesteel/io/input_file.h"

namespace firesteel::detail::hub {
namespace {

constexpr mode_t kCacheFileMode = 0666;

template <class State>
std::string hash_of(const InputFile& file, const std::string& start, void (*init)(State*),
                    void (*update)(State*, const uint8_t*, size_t), char* (*end)(State*, char*)) {
  constexpr uint64_t kPiece = 1 << 20;
  State state{};
  init(&state);
  const auto add = [&](const std::string& bytes) {
    update(&state, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  };
  add(start);
  for (uint64_t at = 0; at < file.size(); at += kPiece) {
    add(file.read(at, std::min(kPiece, file.size() - at)));
  }
  std::array<char, SHA256_DIGEST_STRING_LENGTH> digits{};
  return end(&state, digits.data());
}

}  // namespace

std::string difference(const Path& path, const Announced& file) {
  return reading(path, [&]() -> std::string {
    const InputFile input(path);
    if (file.size && *file.size != input.size()) {
      return concat("the hub announced ", *file.size, " bytes, and ", input.size(), " came");
    }
    const bool is_large = file.hash.size() == size_t{2} * SHA256_DIGEST_LENGTH;
    const std::string hash = is_large
                                 ? hash_of(input, "", SHA256Init, SHA256Update, SHA256End)
                                 : hash_of(input, "blob " + std::to_string(input.size()) + '\0',
                                           SHA1Init, SHA1Update, SHA1End);
    if (hash == file.hash) return "";
    return concat("the hub announced the ", is_large ? "SHA-256 " : "git id ", file.hash,
                  ", and what came has ", hash);
  });
}

BlobLock::BlobLock(const Path& path) {
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  while (descriptor_.open(path, O_RDWR | O_CREAT | O_NOFOLLOW, kCacheFileMode) >= 0) {
    const int error = ::flock(descriptor_.get(), LOCK_EX) == 0 ? 0 : errno;
    // Python may remove the file as it lets go, and then the lock is a new file's.
    struct stat status{};
    if (error == 0 && (::fstat(descriptor_.get(), &status) != 0 || status.st_nlink > 0)) return;
    descriptor_.close();
    if (error != 0 && error != EINTR) return;
  }
}

// The name has the host's in it, since some cluster file systems lock only within a host.
PartialBlob::PartialBlob(Path blob, const BlobLock& lock)
    : blob_(std::move(blob)), is_resumable_(lock.is_held()) {
  utsname host{};
  ::uname(&host);
  const unsigned writer = is_resumable_ ? ::geteuid() : std::random_device()();
  path_ = concat(blob_.string(), '.', host.nodename, '-', std::to_string(writer), ".incomplete");
  descriptor_ = ::open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW, kCacheFileMode);
  check(descriptor_ >= 0);
  size_ = std::max<off_t>(0, ::lseek(descriptor_, 0, SEEK_END));
}

PartialBlob::~PartialBlob() {
  ::close(descriptor_);
  if (!is_resumable_ || size_ == 0) ::unlink(path_.c_str());
}

void PartialBlob::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written =
        ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(size_));
    if (written < 0 && errno == EINTR) continue;
    check(written >= 0);
    bytes.remove_prefix(written);
    size_ += written;
  }
}

void PartialBlob::cut_to(uint64_t size) {
  check(::ftruncate(descriptor_, static_cast<off_t>(size)) == 0);
  size_ = size;
}

void PartialBlob::commit() {
  check(::fsync(descriptor_) == 0 && ::rename(path_.c_str(), blob_.c_str()) == 0);
}

void PartialBlob::check(bool worked) const {
  if (worked) return;
  const std::string reason = std::generic_category().message(errno);
  fail(kWho, "cannot write ", path_, ": ", reason, "; set HF_HUB_CACHE to another folder");
}

}  // namespace firesteel::detail::hub
