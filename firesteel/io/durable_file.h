#pragma once

// Files that survive a crash: after it, a path holds the old content or the new, never a part.

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string_view>

#include "firesteel/core/api.h"
#include "firesteel/io/process/private_descriptor.h"

namespace firesteel::detail {

/// Who may use a file that is written.
enum class FileAccess : uint8_t {
  usual,  ///< Those who could use the file that it replaces, or whom the umask allows.
  owner_only,
};

/// Replaces `path` with `content`: write, sync, rename, sync the folder. The folder must exist.
/// A symbolic link stays, and its target is replaced. A pipe or a device is refused.
FIRESTEEL_API void write_file_atomically(const std::filesystem::path& path,
                                         std::string_view content,
                                         FileAccess access = FileAccess::usual);

/// The same, piece by piece. Until `commit` the bytes are in a hidden
/// file beside `path`, which is removed if this object is dropped, or by the next process that
/// writes in the folder if this one is killed. Errors name `path` and the system's reason.
class FIRESTEEL_API DurableFile {
 public:
  explicit DurableFile(std::filesystem::path path, FileAccess access = FileAccess::usual);
  DurableFile(const DurableFile&) = delete;
  DurableFile& operator=(const DurableFile&) = delete;
  ~DurableFile();

  void append(std::string_view bytes);
  /// Writes over bytes that were appended earlier.
  void overwrite(uint64_t offset, std::string_view bytes);
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path target_;  // `path_`, past any symbolic links.
  std::filesystem::path partial_;
  PrivateDescriptor descriptor_;
  uint64_t size_ = 0;
  uint64_t flushed_ = 0;
};

/// Creates `folder` and its parents, and syncs those that hold a new entry.
FIRESTEEL_API void create_folder_durably(const std::filesystem::path& folder);

/// Gives `file` the second name `link`, and syncs that one's folder. False if the system refuses,
/// as it does across file systems.
bool link_durably(const std::filesystem::path& file, const std::filesystem::path& link);

/// Removes a file. One that is missing already is no error.
FIRESTEEL_API void remove_file(const std::filesystem::path& path);

/// Removes the hidden files that writers left in `folder`. Call it only with other writers locked
/// out.
FIRESTEEL_API void remove_partial_files(const std::filesystem::path& folder);

/// Removes those of them whose writers are known to be gone, so it needs no lock. Never throws.
void remove_abandoned_partial_files(const std::filesystem::path& folder);

enum class FileOperation : uint8_t { create, write, sync, close, rename, sync_folder, remove };

/// For tests of crashes and full disks: `hook` is asked before each operation above, on the thread
/// that does it, and returns 0 or the errno to fail it with. An empty function removes the hook.
using FileFaultHook = std::function<int(FileOperation, const std::filesystem::path&)>;
FIRESTEEL_API void set_file_fault_hook(FileFaultHook hook);

}  // namespace firesteel::detail
