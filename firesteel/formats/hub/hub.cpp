#include "firesteel/formats/hub/hub.h"

#include <map>
#include <mutex>
#include <set>

#include "firesteel/formats/hub/cache.h"
#include "firesteel/formats/hub/client.h"
#include "firesteel/formats/hub/optional_file.h"
#include "firesteel/io/input_file.h"

namespace firesteel {
namespace detail::hub {
namespace {

/// The commit that this process takes each revision of each model for.
class Pins {
 public:
  static Pins& all() {
    static Pins pins;
    return pins;
  }

  /// The first commit that is offered stays. `is_current` if it is the hub's answer.
  std::string commit(const std::string& key, const std::string& offered = "",
                     bool is_current = false) {
    const std::scoped_lock lock(mutex_);
    Pin& pin = pins_[key];
    if (pin.commit.empty()) pin = {offered, is_current};
    return pin.commit;
  }

  /// Whether the hub has answered for any file of the revision.
  bool has_answered(const std::string& key, bool does_now = false) {
    const std::scoped_lock lock(mutex_);
    if (does_now) answered_.insert(key);
    return answered_.contains(key);
  }

  /// True once for a commit that came from the hub, which the cache is then to record.
  bool take_news(const std::string& key) {
    const std::scoped_lock lock(mutex_);
    return std::exchange(pins_[key].is_news, false);
  }

 private:
  struct Pin {
    std::string commit;
    bool is_news = false;
  };

  std::mutex mutex_;
  std::map<std::string, Pin> pins_;
  std::set<std::string> answered_;
};

/// A model at one revision, for one call of `pretrained_file`.
class Revision {
 public:
  Revision(const std::string& model, const HubOptions& options)
      : model_(model),
        name_(options.revision),
        key_(concat(endpoint(), '\n', model, '\n', name_)),
        cache_(options.cache, model),
        commit_(is_commit(name_) ? name_ : Pins::all().commit(key_)) {}

  Path fetch(const std::string& file) {
    wanted_ = file;
    try {
      Path path = file_or_index(file);
      if (is_index(wanted_) && !commit_.empty()) path = with_shards(path);
      // Only now, so that a download that fails leaves the last whole model for use offline.
      if (!commit_.empty() && Pins::all().take_news(key_)) cache_.remember(name_, commit_);
      return path;
    } catch (const Failure& failure) {
      give_up(failure);
    }
  }

  std::optional<Path> fetch_if_there(const std::string& file) {
    wanted_ = file;
    const bool has_answered = Pins::all().has_answered(key_);
    if (!has_answered && !is_commit(name_)) return last_copy(file);
    try {
      return from_hub(file, /*patient=*/has_answered);
    } catch (const Failure& failure) {
      if (is_announced_ || (has_answered && !is_missing(failure))) give_up(failure);
      return std::nullopt;
    }
  }

 private:
  using Kind = Failure::Kind;

  [[noreturn]] void give_up(const Failure& failure) const {
    fail(kWho, in_quotes(model_), " is not a folder, and its ", in_quotes(wanted_), " at revision ",
         in_quotes(name_), " is not cached and cannot be downloaded: ", failure.what(),
         note_on_former_copy());
  }

  Path file_or_index(const std::string& file) {
    const std::string index = index_for(file);
    const bool has_copy = last_copy(file) || (!index.empty() && last_copy(index));
    try {
      try {
        return from_hub(file, /*patient=*/!has_copy);
      } catch (const Failure& missing) {
        if (index.empty() || !is_missing(missing)) throw;
        try {
          wanted_ = index;
          return from_hub(index, /*patient=*/!has_copy);
        } catch (const Failure& failure) {
          if (!is_missing(failure)) throw;
          wanted_ = file;
          throw missing;
        }
      }
    } catch (const Failure& failure) {
      // Once the hub has said what the file is, no other copy may stand in.
      if (!has_copy || is_announced_ || failure.kind == Kind::no_such_file ||
          failure.kind == Kind::no_such_revision) {
        throw;
      }
      return without_hub(wanted_ == file && !last_copy(file) ? index : wanted_, failure);
    }
  }

  static bool is_missing(const Failure& failure) {
    return failure.kind == Kind::no_such_file || failure.kind == Kind::not_found;
  }

  Path from_hub(const std::string& file, bool patient, bool beside_index = false) {
    if (!commit_.empty() && !beside_index) {
      if (const auto cached = cache_.find(commit_, file)) return *cached;
    }
    if (const std::string variable = offline_variable(); !variable.empty()) {
      throw Failure(Kind::refused, variable + " is set");
    }
    if (!client_) client_.emplace(model_);
    const Announced announced = client_->ask(commit_.empty() ? name_ : commit_, file, patient);
    is_announced_ = true;
    Pins::all().has_answered(key_, /*does_now=*/true);
    if (commit_.empty()) {
      commit_ = Pins::all().commit(key_, announced.commit, /*is_current=*/true);
      // Another thread was first, and got another answer.
      if (commit_ != announced.commit) return from_hub(file, patient);
      const auto cached = cache_.find(commit_, file);
      if (cached && has_size_of(*cached, announced)) return *cached;
    }
    if (announced.hash.empty()) {
      throw Failure(Kind::refused,
                    "the answer gives no SHA-256 or git id (ETag) to check the file against; "
                    "use another HF_ENDPOINT, or put the file in a folder and give that");
    }
    return cache_.store(name_, file, announced, [&](PartialBlob& partial) {
      say(concat("downloading ", in_quotes(file), " of ", model_));
      client_->download(file, announced, partial);
    });
  }

  // The shards must lie beside the index. If that is in a cache that is only read, and lacks some,
  // the whole model goes to the one that is written.
  Path with_shards(Path index) {
    const Path name = wanted_;
    const std::vector<std::string> shards =
        reading(index, [&] { return shards_in(InputFile(index).read_all(kMaxHeaderBytes)); });
    const auto is_there = [&](const std::string& shard) {
      return is_file(index.parent_path() / shard);
    };
    if (std::ranges::all_of(shards, is_there)) return index;
    if (!cache_.holds(index) && offline_variable().empty()) {
      index = from_hub(name, /*patient=*/true, /*beside_index=*/true);
    }
    for (const std::string& shard : shards) {
      wanted_ = name.parent_path() / shard;
      if (!is_there(shard)) from_hub(wanted_, /*patient=*/true, /*beside_index=*/true);
    }
    return index;
  }

  std::string last_commit() const { return commit_.empty() ? cache_.commit_of(name_) : commit_; }

  // A former copy is of no known commit, so it is never mixed with the files of one.
  std::optional<Path> last_copy(const std::string& file) const {
    const std::string commit = last_commit();
    if (!commit.empty()) {
      if (auto cached = cache_.find(commit, file)) return cached;
      if (commit != name_) return std::nullopt;
    }
    const Path former = cache_.former_place(name_, file);
    return is_file(former) ? std::optional(former) : std::nullopt;
  }

  Path without_hub(std::string file, const Failure& failure) {
    if (commit_.empty()) commit_ = Pins::all().commit(key_, last_commit());
    const std::optional<Path> copy = last_copy(file);
    if (!copy) throw Failure(failure);
    wanted_ = std::move(file);
    if (*copy == cache_.former_place(name_, wanted_)) {
      warn("using ", *copy,
           ", which an earlier Firesteel downloaded without checking it. It "
           "cannot be checked now: ",
           failure.what());
      commit_.clear();
    } else if (offline_variable().empty()) {
      say(concat("using the cached commit ", commit_, " of ", model_, ": ", failure.what()));
    }
    return *copy;
  }

  std::string note_on_former_copy() const {
    if (!is_file(cache_.former_place(name_, wanted_))) return "";
    return concat(
        ". An earlier Firesteel left an unchecked copy, perhaps of another commit; to "
        "use it, give the folder ",
        cache_.former_place(name_, ""), " as the model");
  }

  const std::string model_;
  const std::string name_;
  const std::string key_;
  const Cache cache_;
  std::optional<Client> client_;  // Made at the first request, since it needs libcurl.
  std::string commit_;            // Empty until the revision is resolved.
  bool is_announced_ = false;     // The hub has answered for a file.
  std::string wanted_;            // The file at hand.
};

Path file_in_folder(const Path& folder, const std::string& file) {
  for (const std::string& name : {file, index_for(file)}) {
    if (is_file(folder / name)) return folder / name;
  }
  fail(kWho, "expected ", in_quotes(file), " in the folder ", folder);
}

}  // namespace
}  // namespace detail::hub

std::filesystem::path pretrained_file(const std::string& model, const std::string& file,
                                      const HubOptions& options) {
  namespace hub = detail::hub;
  using detail::in_quotes;
  if (std::error_code ignored; std::filesystem::is_directory(model, ignored)) {
    return hub::file_in_folder(model, file);
  }
  if (!hub::is_model_name(model)) {
    detail::fail(hub::kWho, "expected a folder, or a name on the hub such as 'owner/model', got ",
                 in_quotes(model));
  }
  if (!hub::is_inner_path(file) || !hub::is_inner_path(options.revision)) {
    detail::fail(hub::kWho, "expected a file and a revision with no empty part, no '..' and no ",
                 "control character, got ", in_quotes(file), " and ", in_quotes(options.revision));
  }
  return hub::Revision(model, options).fetch(file);
}

std::optional<std::filesystem::path> detail::optional_pretrained_file(const std::string& model,
                                                                      const std::string& file,
                                                                      const HubOptions& options) {
  if (std::error_code ignored; !std::filesystem::is_directory(model, ignored)) {
    return hub::Revision(model, options).fetch_if_there(file);
  }
  const auto path = std::filesystem::path(model) / file;
  return hub::is_file(path) ? std::optional(path) : std::nullopt;
}

}  // namespace firesteel
