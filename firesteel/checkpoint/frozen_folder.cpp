#include "firesteel/checkpoint/frozen_folder.h"

#include <sys/stat.h>

#include <vector>

#include "firesteel/checkpoint/file/checkpoint_file.h"
#include "firesteel/checkpoint/file/split_checkpoint.h"
#include "firesteel/formats/checksum.h"
#include "firesteel/formats/safetensors.h"
#include "firesteel/io/durable_file.h"

namespace firesteel::detail {
namespace {

// The folders that this process has saved in. It links to no others, which may be anyone's.
struct UsedFolders {
  std::mutex mutex;
  std::map<std::filesystem::path, std::shared_ptr<FrozenFolder>> all;
};

UsedFolders& used_folders() {
  static auto& folders = *new UsedFolders;
  return folders;
}

std::vector<std::filesystem::path> neighbours_of(const std::filesystem::path& folder) {
  const std::scoped_lock lock(used_folders().mutex);
  const std::filesystem::path parent = folder.parent_path();
  std::vector<std::filesystem::path> near;
  for (const auto& entry : used_folders().all) {
    const std::filesystem::path above = entry.first.parent_path();
    if (entry.first != folder && (above == parent || above == folder || entry.first == parent))
      near.push_back(entry.first);
  }
  return near;
}

std::set<std::string> frozen_files_in(const std::filesystem::path& folder) {
  std::set<std::string> files;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder / kFrozenFolder, error);
       !error && entry != end(entry); entry.increment(error)) {
    const std::string file = concat(kFrozenFolder, '/', entry->path().filename().string());
    if (is_frozen_file(file)) files.insert(file);
  }
  return files;
}

std::map<std::string, uint64_t> keys_if_sound(const std::filesystem::path& path) {
  try {
    return keys_in_frozen_file(path);
  } catch (const Error&) {
    return {};
  }
}

// A few tensors, such as a norm's ones, must not keep a large file on the disk.
bool is_of_use(const std::map<std::string, uint64_t>& keys, const std::set<std::string>& wanted,
               const FrozenFolder::Holds& found) {
  uint64_t all = 0;
  uint64_t used = 0;
  bool adds_any = false;
  for (const auto& [key, bytes] : keys) {
    all += bytes;
    if (!wanted.contains(key)) continue;
    used += bytes;
    adds_any |= !found.contains(key);
  }
  return adds_any && 4 * used >= all;
}

bool is_plain_weights(const std::filesystem::path& path) {
  try {
    return !read_safetensors_header(InputFile(path)).metadata.contains("firesteel.format");
  } catch (const Error&) {
    return false;
  }
}

// A user's copy of a checkpoint may have any name. Empty for what looks like a checkpoint and
// cannot be read, which may need any file.
std::optional<std::set<std::string>> files_named_by(const std::filesystem::path& path) {
  std::set<std::string> files;
  try {
    for (const auto& tensor : inspect_checkpoint(path).tensors) files.insert(tensor.file);
  } catch (const FileError&) {
    if (path.extension() == ".safetensors" && !is_plain_weights(path)) return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;  // It has a newer format.
  }
  return files;
}

}  // namespace

std::shared_ptr<FrozenFolder> FrozenFolder::of(const std::filesystem::path& folder) {
  const std::scoped_lock lock(used_folders().mutex);
  auto& known = used_folders().all[folder];
  if (!known) known = std::make_shared<FrozenFolder>(folder);
  return known;
}

std::optional<FrozenFolder::Version> FrozenFolder::version_at(const std::filesystem::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return Version(status.st_ino, status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

// A file may have been removed or written over since the last save.
void FrozenFolder::refresh() {
  std::erase_if(files_, [this](const auto& entry) {
    return version_at(folder_ / entry.first) != entry.second.version;
  });
  for (const std::string& file : frozen_files_in(folder_)) {
    const auto version = files_.contains(file) ? std::nullopt : version_at(folder_ / file);
    if (version) files_[file] = {.version = *version, .keys = keys_if_sound(folder_ / file)};
  }
}

void FrozenFolder::take(const std::string& file, const std::set<std::string>& wanted,
                        Holds& found) {
  if (!files_.contains(file)) return;
  StoredFile& stored = files_.at(file);
  if (!is_of_use(stored.keys, wanted, found)) return;
  try {
    if (!stored.is_checked) verify_checkpoint(folder_ / file);
    stored.is_checked = true;
  } catch (const Error& error) {
    warn(error.what(), "; new checkpoints do without it");
    return stored.keys.clear();
  }
  Hold hold = holds_[file].lock();
  if (!hold) holds_[file] = hold = std::make_shared<const std::string>(file);
  for (const auto& entry : stored.keys) {
    if (wanted.contains(entry.first)) found.emplace(entry.first, hold);
  }
}

// With a link, each folder stays whole when the other is moved or removed.
void FrozenFolder::link_from_neighbours(const std::set<std::string>& wanted, Holds& found) {
  for (const std::filesystem::path& neighbour : neighbours_of(folder_)) {
    for (const std::string& file : frozen_files_in(neighbour)) {
      if (files_.contains(file) || !is_of_use(keys_if_sound(neighbour / file), wanted, found))
        continue;
      create_folder_durably(folder_ / kFrozenFolder);
      if (!link_durably(neighbour / file, folder_ / file)) continue;
      refresh();
      take(file, wanted, found);
    }
  }
}

FrozenFolder::Holds FrozenFolder::find(const std::set<std::string>& keys) {
  const std::scoped_lock lock(mutex_);
  refresh();
  Holds found;
  for (const auto& entry : files_) take(entry.first, keys, found);
  if (found.size() < keys.size()) link_from_neighbours(keys, found);
  return found;
}

FrozenFolder::Holds FrozenFolder::store(const Dict& tensors) {
  const std::scoped_lock lock(mutex_);
  std::set<std::string> wanted;
  for (const auto& entry : tensors) wanted.insert(entry.first);
  // The same tensors give the same name, so a file that was lost comes back for all that name it.
  Checksum name;
  for (const std::string& key : wanted) name.add(key + '\n');
  const std::string file = concat(kFrozenFolder, '/', name.digits(), ".safetensors");
  create_folder_durably(folder_ / kFrozenFolder);
  save_checkpoint(folder_ / file, tensors);
  files_.erase(file);
  refresh();
  if (files_.contains(file)) files_.at(file).is_checked = true;
  Holds found;
  take(file, wanted, found);
  return found;
}

void FrozenFolder::remove_unneeded() {
  std::erase_if(holds_, [](const auto& entry) { return entry.second.expired(); });
  std::set<std::string> unneeded;
  for (const auto& [file, stored] : files_) {
    if (holds_.contains(file) || stored.keys.empty()) continue;
    const auto named = files_named_by(stored.needed_by);
    if (!named || !named->contains(file)) unneeded.insert(file);
  }
  if (unneeded.empty()) return;
  for (const auto& entry : std::filesystem::directory_iterator(folder_)) {
    // Closing the lock's file would end the lock on some network file systems.
    if (!entry.is_regular_file() || entry.path().filename().string().starts_with(".firesteel"))
      continue;
    const auto named = files_named_by(entry.path());
    if (!named) return;
    for (const std::string& file : *named) {
      if (unneeded.erase(file) > 0) files_.at(file).needed_by = entry.path();
    }
  }
  for (const std::string& file : unneeded) remove_file(folder_ / file);
  std::error_code not_empty;
  std::filesystem::remove(folder_ / kFrozenFolder, not_empty);
}

void FrozenFolder::collect() {
  const std::scoped_lock lock(mutex_);
  std::error_code absent;
  // What a symbolic link leads to may serve other folders too.
  const auto status = std::filesystem::symlink_status(folder_ / kFrozenFolder, absent);
  if (!std::filesystem::is_directory(status)) return;
  try {
    remove_abandoned_partial_files(folder_ / kFrozenFolder);
    refresh();
    remove_unneeded();
  } catch (const std::exception& error) {
    warn("frozen weights that are no longer needed stay for now: ", message_of(error));
  }
}

}  // namespace firesteel::detail
