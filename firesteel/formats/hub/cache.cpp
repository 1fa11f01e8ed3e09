#include "firesteel/formats/hub/cache.h"

#include <fstream>
#include <iomanip>

#include "firesteel/io/durable_file.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail::hub {
namespace {

namespace files = std::filesystem;

bool is_copy_of(const Path& path, const Announced& file) {
  return is_file(path) && difference(path, file).empty();
}

// A second name costs no space. Another file system needs a copy.
void adopt(const Path& copy, const Path& blob, const BlobLock& lock) {
  std::error_code error;
  files::create_hard_link(copy, blob, error);
  if (!error) return;
  PartialBlob partial(blob, lock);
  files::copy_file(copy, partial.path(), files::copy_options::overwrite_existing);
  partial.commit();
}

void link_to_blob(const Path& blob, const Path& place) {
  std::error_code error;
  files::remove(place, error);
  files::create_symlink(blob.lexically_relative(place.parent_path()), place, error);
  // On a file system with no links, the snapshot holds the content itself.
  if (error && !is_file(place)) files::rename(blob, place);
}

}  // namespace

bool is_file(const Path& path) {
  std::error_code ignored;
  return files::is_regular_file(path, ignored);
}

bool has_size_of(const Path& path, const Announced& file) {
  std::error_code ignored;
  return is_file(path) && (!file.size || files::file_size(path, ignored) == *file.size);
}

Cache::Cache(const Path& folder, const std::string& model) {
  std::string name = "models--" + model;
  if (const size_t slash = name.find('/'); slash != name.npos) name.replace(slash, 1, "--");
  if (!folder.empty()) folders_.push_back(folder / name);
  folders_.push_back(shared_cache() / name);
  former_ = (folder.empty() ? former_cache() : folder) / name;
}

std::string Cache::commit_of(const std::string& revision) const {
  constexpr int kLongestRef = 64;
  for (const Path& folder : folders_) {
    std::string commit;
    std::ifstream(folder / "refs" / revision) >> std::setw(kLongestRef) >> commit;
    if (is_commit(commit)) return commit;
  }
  return "";
}

void Cache::remember(const std::string& revision, const std::string& commit) const {
  if (revision == commit || commit_of(revision) == commit) return;
  const Path ref = folders_[0] / "refs" / revision;
  try {
    create_folder_durably(ref.parent_path());
    write_file_atomically(ref, commit);
  } catch (const Error& error) {
    // A cache that is only to be read has given the file all the same.
    say(error.what());
  }
}

std::optional<Path> Cache::find(const std::string& commit, const std::string& file) const {
  for (const Path& folder : folders_) {
    if (Path place = folder / "snapshots" / commit / file; is_file(place)) return place;
  }
  return std::nullopt;
}

bool Cache::holds(const Path& path) const {
  return path.native().starts_with((folders_[0] / "").native());
}

Path Cache::former_place(const std::string& revision, const std::string& file) const {
  return former_ / revision / file;
}

Path Cache::store(const std::string& revision, const std::string& file, const Announced& announced,
                  const std::function<void(PartialBlob&)>& download) const {
  const Path& folder = folders_[0];
  const Path blob = folder / "blobs" / announced.hash;
  Path place = folder / "snapshots" / announced.commit / file;
  if (has_size_of(place, announced)) return place;
  try {
    files::create_directories(blob.parent_path());
    const BlobLock lock(folder.parent_path() / ".locks" / folder.filename() /
                        (announced.hash + ".lock"));
    if (has_size_of(place, announced)) return place;
    if (!is_copy_of(blob, announced)) {
      const std::vector<Path> copies{former_place(revision, file),
                                     folders_.back() / "snapshots" / announced.commit / file};
      const auto copy = std::ranges::find_if(
          copies, [&](const Path& path) { return is_copy_of(path, announced); });
      if (copy != copies.end()) {
        adopt(files::canonical(*copy), blob, lock);
      } else {
        PartialBlob partial(blob, lock);
        download(partial);
        partial.commit();
      }
    }
    files::create_directories(place.parent_path());
    // Without a lock, another process may have got here first, and be reading it.
    if (!has_size_of(place, announced)) link_to_blob(blob, place);
  } catch (const files::filesystem_error& error) {
    fail(kWho, "cannot write ", in_quotes(file), " to ", folder, ": ", error.code().message(),
         "; set HF_HUB_CACHE to another folder");
  }
  return place;
}

}  // namespace firesteel::detail::hub
