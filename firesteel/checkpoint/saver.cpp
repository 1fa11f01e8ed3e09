#include "firesteel/checkpoint/saver.h"

#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "firesteel/checkpoint/file/checkpoint_file.h"
#include "firesteel/checkpoint/file/split_checkpoint.h"
#include "firesteel/checkpoint/frozen_tensors.h"
#include "firesteel/distributed/process_role.h"
#include "firesteel/io/durable_file.h"
#include "firesteel/io/file_lock.h"
#include "firesteel/io/input_file.h"

namespace firesteel {
namespace {

StoredCheckpoint examine(const std::filesystem::path& path) {
  StoredCheckpoint stored{.name = path.filename().string()};
  try {
    stored.info = inspect_checkpoint(path).info;
  } catch (const Error& error) {
    stored.error = error.what();
  }
  return stored;
}

// A copy that someone made under another name is theirs.
bool has_own_name(const StoredCheckpoint& stored) {
  const Value* name = stored.info.find("name");
  return name != nullptr && detail::concat(*name) == stored.name;
}

double time_of(const StoredCheckpoint& stored) {
  const Value* time = stored.info.find("time");
  return time != nullptr && time->is_number() ? time->as<double>() : 0;
}

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

void set_aside(const std::filesystem::path& path) {
  std::filesystem::path aside = path.string() + ".kept";
  for (int number = 2; is_present(aside); ++number) {
    aside = detail::concat(path.string(), ".kept", number);
  }
  std::error_code error;
  std::filesystem::rename(path, aside, error);
  if (error) detail::fail("cannot write " + path.string(), error.message());
  detail::warn(path.string(), " is damaged or was not saved here, and a checkpoint needs its name;",
               " it is now ", aside.filename().string());
}

// The savers of one process share a folder's lock, so that the last and the best can lie together.
std::shared_ptr<detail::FileLock> lock_of(const std::filesystem::path& folder) {
  static std::mutex mutex;
  static std::map<std::filesystem::path, std::weak_ptr<detail::FileLock>> locks;
  const std::scoped_lock guard(mutex);
  std::erase_if(locks, [](const auto& entry) { return entry.second.expired(); });
  auto lock = locks[folder].lock();
  if (lock && lock->holder() == ::getpid()) return lock;
  try {
    locks[folder] = lock = detail::FileLock::try_to_take(folder / ".firesteel-lock");
  } catch (const std::system_error& error) {
    detail::fail("cannot write to " + folder.string(), error.code().message());
  }
  if (!lock) {
    detail::fail(
        "cannot write to " + folder.string(),
        "another run is using this folder; stop that run, or give this one a folder of its own");
  }
  detail::remove_partial_files(folder);
  return lock;
}

}  // namespace

std::vector<StoredCheckpoint> list_checkpoints(const std::filesystem::path& folder) {
  std::error_code error;
  std::vector<StoredCheckpoint> found;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() != ".safetensors") continue;
    StoredCheckpoint stored = examine(entry.path());
    // A running job may have removed it meanwhile.
    if (stored.error.empty() || is_present(entry.path())) found.push_back(std::move(stored));
  }
  if (error)
    throw FileError(detail::concat("cannot read ", folder.string(), ": ", error.message()));
  std::ranges::sort(found, {}, [](const StoredCheckpoint& stored) {
    return std::pair(time_of(stored), std::string_view(stored.name));
  });
  return found;
}

Dict CheckpointSaver::load(const std::string& name) {
  detail::fail("CheckpointSaver::load", "this saver does not override load, so it cannot read ",
               detail::in_quotes(name));
}

DiskSaver::DiskSaver(const std::filesystem::path& folder, const DiskSaverOptions& options) {
  if (folder.empty()) detail::fail("DiskSaver", "expected a folder, got an empty path");
  folder_ = folder;
  if (!detail::process_role().keeps_records) return;
  if (options.create_dir) detail::create_folder_durably(folder);
  std::error_code error;
  folder_ = std::filesystem::canonical(folder, error);
  if (error || !std::filesystem::is_directory(folder_)) {
    detail::fail("DiskSaver", "expected a folder at ", folder.string(),
                 "; make it, or pass .create_dir = true");
  }
  lock_ = lock_of(folder_);
  frozen_ = detail::FrozenFolder::of(folder_);
  if (!options.require_empty) return;
  for (const StoredCheckpoint& stored : list_checkpoints(folder_)) {
    if (!stored.error.empty()) continue;
    detail::fail("DiskSaver", folder.string(), " holds checkpoints already, such as ", stored.name,
                 "; pass .require_empty = false to go on with them, or use another folder");
  }
}

std::filesystem::path DiskSaver::path_of(const std::string& name) const {
  if (!name.ends_with(".safetensors") || name.starts_with('.') ||
      name.find('/') != std::string::npos) {
    detail::fail("DiskSaver", "expected a file name of the form NAME.safetensors, got ",
                 detail::in_quotes(name));
  }
  return folder_ / name;
}

void DiskSaver::save(const std::string& name, const Dict& state, const Dict& info) {
  write(name, {state}, info);
}

// A forked child and its parent could each collect a file that the other is about to name.
detail::FrozenFolder* DiskSaver::frozen() const {
  return lock_ && lock_->holder() == ::getpid() ? frozen_.get() : nullptr;
}

void DiskSaver::write(const std::string& name, const detail::SplitState& split, const Dict& info) {
  const std::filesystem::path path = path_of(name);
  if (!lock_) return;
  // A forked child saves under its parent's lock. A daemon, whose parent has gone, needs its own.
  if (lock_->holder() != ::getpid() && lock_->holder() != ::getppid()) lock_ = lock_of(folder_);
  if (is_present(path) && !has_own_name(examine(path))) set_aside(path);
  Dict named = info;
  named["name"] = name;
  detail::save_split_checkpoint(path, split.state, named, split.stand_ins);
  if (detail::FrozenFolder* files = frozen()) files->collect();
}

void DiskSaver::remove(const std::string& name) {
  const std::filesystem::path path = path_of(name);
  if (lock_ && has_own_name(examine(path))) detail::remove_file(path);
  if (detail::FrozenFolder* files = frozen()) files->collect();
}

std::vector<StoredCheckpoint> DiskSaver::list() {
  if (!lock_ && !is_present(folder_)) return {};
  std::vector<StoredCheckpoint> found = list_checkpoints(folder_);
  std::erase_if(found, [](const StoredCheckpoint& stored) {
    return stored.error.empty() && !has_own_name(stored);
  });
  return found;
}

Dict DiskSaver::load(const std::string& name) {
  return load_checkpoint(path_of(name), {.map = true});
}

// A class that derives from DiskSaver may copy each file elsewhere, or read the state.
detail::FrozenFolder* detail::DiskSaverAccess::frozen_folder(CheckpointSaver& saver) {
  return typeid(saver) == typeid(DiskSaver) ? dynamic_cast<DiskSaver&>(saver).frozen() : nullptr;
}

void detail::DiskSaverAccess::save(CheckpointSaver& saver, const std::string& name,
                                   const SplitState& split, const Dict& info) {
  if (split.stand_ins.empty()) return saver.save(name, split.state, info);
  dynamic_cast<DiskSaver&>(saver).write(name, split, info);
}

}  // namespace firesteel
