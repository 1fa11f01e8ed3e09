#include "firesteel/logging/sinks/held_file.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>

#include "firesteel/core/text.h"
#include "firesteel/logging/records/log_sink.h"

namespace firesteel::detail {
namespace {

std::atomic<uint64_t> held_descriptors{0};
std::atomic<uint64_t> held_bytes{0};

bool has_room_to_hold(const std::filesystem::path& path) {
  rlimit descriptors{};
  ::getrlimit(RLIMIT_NOFILE, &descriptors);
  std::error_code ignored;
  return held_descriptors < descriptors.rlim_cur / 4 &&
         held_bytes <= std::filesystem::space(path, ignored).available;
}

void hold_all_in(const std::filesystem::path& path, const std::string& name,
                 std::vector<std::shared_ptr<const HeldFile>>& files) {
  std::error_code error;
  std::filesystem::directory_iterator entries(path, error);
  for (; !error && entries != std::filesystem::directory_iterator(); entries.increment(error)) {
    std::error_code ignored;
    if (entries->is_regular_file(ignored) ||
        (entries->is_directory(ignored) && !entries->is_symlink(ignored))) {
      hold_all_in(entries->path(), name + '/' + entries->path().filename().string(), files);
    }
  }
  // It is a file. Or it is a folder that cannot be listed, which a sink then counts as lost.
  if (error) files.push_back(std::make_shared<HeldFile>(path, name, /*sparingly=*/true));
}

}  // namespace

HeldFile::HeldFile(std::filesystem::path path, std::string name, bool sparingly)
    : path_(std::move(path)), name_(std::move(name)) {
  // A named pipe would wait for its writer.
  const int descriptor = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) {
    problem_ = std::generic_category().message(errno);
    return;
  }
  struct stat status{};
  if (::fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode)) {
    problem_ = "it is not a regular file";
  } else {
    size_ = status.st_size;
  }
  if (!problem_.empty() || (sparingly && !has_room_to_hold(path_))) {
    ::close(descriptor);
    return;
  }
  descriptor_ = descriptor;
  ++held_descriptors;
  held_bytes += size_;
}

HeldFile::~HeldFile() {
  if (descriptor_ < 0) return;
  ::close(descriptor_);
  --held_descriptors;
  held_bytes -= size_;
}

std::shared_ptr<const HeldFile> HeldFile::opened(std::shared_ptr<const HeldFile> file) {
  if (file->descriptor_ < 0) {
    file = std::make_shared<HeldFile>(file->path_, file->name_, /*sparingly=*/false);
  }
  if (file->descriptor_ >= 0) return file;
  throw LogRejected(concat("cannot read ", printable(file->path_.string()), ": ", file->problem_));
}

std::vector<std::shared_ptr<const HeldFile>> hold_files(
    const std::vector<std::filesystem::path>& artifacts) {
  std::vector<std::shared_ptr<const HeldFile>> files;
  for (const std::filesystem::path& path : artifacts) {
    hold_all_in(path, (path.has_filename() ? path : path.parent_path()).filename(), files);
  }
  return files;
}

}  // namespace firesteel::detail
