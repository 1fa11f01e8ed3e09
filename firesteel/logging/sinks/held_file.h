#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

namespace firesteel::detail {

/// A file of an artifact. While it is open it can be read, even if it has been removed or replaced,
/// as an old checkpoint is.
class HeldFile {
 public:
  /// If `sparingly`, it is left closed when the process is short of descriptors, or when the open
  /// files would take more of the disk than is free, since removing them then frees nothing.
  HeldFile(std::filesystem::path path, std::string name, bool sparingly);
  HeldFile(const HeldFile&) = delete;
  HeldFile& operator=(const HeldFile&) = delete;
  ~HeldFile();

  /// Its path from the folder that has the artifact.
  const std::string& name() const { return name_; }
  uint64_t size() const { return size_; }
  /// -1 if it is closed.
  int descriptor() const { return descriptor_; }

  /// `file` if it is open, or else what its path has now. Throws LogRejected if that is no file.
  static std::shared_ptr<const HeldFile> opened(std::shared_ptr<const HeldFile> file);

 private:
  std::filesystem::path path_;
  std::string name_;
  std::string problem_;
  uint64_t size_ = 0;
  int descriptor_ = -1;
};

/// Each file, and all the files in each folder.
std::vector<std::shared_ptr<const HeldFile>> hold_files(
    const std::vector<std::filesystem::path>& artifacts);

/// The time that is allowed for a server to take and store that many bytes: a second a megabyte.
inline std::chrono::microseconds upload_time(uint64_t bytes) {
  return std::chrono::microseconds(bytes);
}

}  // namespace firesteel::detail
