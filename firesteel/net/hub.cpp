#include "firesteel/net/hub.h"

#include <c10/util/ScopeExit.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <iostream>
#include <optional>

#include "firesteel/core/durable_file.h"
#include "firesteel/core/input_file.h"
#include "firesteel/net/curl.h"

namespace firesteel {
namespace {

using detail::Curl;
using detail::fail;
using detail::in_quotes;
using Path = std::filesystem::path;

constexpr std::string_view kPretrainedFile = "pretrained_file";

std::string setting(const char* name, const std::string& otherwise = "") {
  const char* const value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

bool is_offline() {
  std::string value = setting("HF_HUB_OFFLINE");
  for (char& c : value) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

bool is_file(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

// Such a name is the same in a URL, and cannot lead out of the cache.
bool is_plain(const std::string& name, int64_t most_slashes) {
  const auto allowed = [](unsigned char c) {
    return (c < 128 && std::isalnum(c) != 0) || c == '-' || c == '_' || c == '.' || c == '/';
  };
  const std::string enclosed = '/' + name + '/';
  return std::ranges::all_of(name, allowed) && std::ranges::count(name, '/') <= most_slashes &&
         enclosed.find("//") == std::string::npos && enclosed.find("/.") == std::string::npos;
}

Path user_caches() { return setting("XDG_CACHE_HOME", setting("HOME", ".") + "/.cache"); }

// "owner/name" as the one folder that Hugging Face's cache has for it.
std::string folder_name(std::string model) {
  if (const size_t slash = model.find('/'); slash != std::string::npos) {
    model.replace(slash, 1, "--");
  }
  return "models--" + model;
}

Path place_in_hugging_face_cache(const std::string& model, const std::string& file,
                                 const std::string& revision) {
  const Path home = setting("HF_HOME", user_caches() / "huggingface");
  const Path folder = Path(setting("HF_HUB_CACHE", home / "hub")) / folder_name(model);
  std::string commit = revision;
  std::ifstream(folder / "refs" / revision) >> commit;
  return folder / "snapshots" / commit / file;
}

struct Download {
  detail::DurableFile file;
  std::exception_ptr error;

  static size_t receive(const char* bytes, size_t /*one*/, size_t size, void* data) {
    auto& self = *static_cast<Download*>(data);
    try {
      self.file.append({bytes, size});
      return size;
    } catch (const std::exception&) {
      self.error = std::current_exception();
      return 0;
    }
  }
};

std::string refusal(long status) {
  std::string answer = detail::concat("the hub answered ", status);
  if (status == 404) return answer + "; check the names of the model, its revision and the file";
  if (status == 401 || status == 403) {
    return answer + "; check the model's name, and set HF_TOKEN if it is private or gated";
  }
  return answer;
}

// Returns why it failed, if it did. libcurl sends the token only to the host of `url`, and takes a
// body that is shorter than announced for an error.
std::optional<std::string> download(const std::string& url, const Path& path) {
  constexpr long kConnectSeconds = 30;
  constexpr long kSilentSeconds = 300;
  constexpr long kMostRedirects = 10;
  const Curl& curl = Curl::get(kPretrainedFile);
  Download target{detail::DurableFile(path), nullptr};
  std::array<char, Curl::kErrorSize> reason{};
  const std::string token = setting("HF_TOKEN");
  const std::string ca_file = setting("CURL_CA_BUNDLE", setting("SSL_CERT_FILE"));
  Curl::Easy* const handle = curl.easy_init();
  if (handle == nullptr) return "libcurl cannot make a handle";
  Curl::List* const headers =
      token.empty() ? nullptr
                    : curl.slist_append(nullptr, ("Authorization: Bearer " + token).c_str());
  const auto release = c10::make_scope_exit([&] {
    curl.easy_cleanup(handle);
    curl.slist_free_all(headers);
  });

  for (const auto& [option, number] : {std::pair(Curl::kFollowLocation, 1L),
                                       {Curl::kMaxRedirects, kMostRedirects},
                                       {Curl::kConnectTimeout, kConnectSeconds},
                                       {Curl::kNoSignal, 1L},
                                       {Curl::kLowSpeedLimit, 1L},
                                       {Curl::kLowSpeedTime, kSilentSeconds}}) {
    curl.easy_setopt(handle, option, number);
  }
  curl.easy_setopt(handle, Curl::kUrl, url.c_str());
  curl.easy_setopt(handle, Curl::kHttpHeader, headers);
  curl.easy_setopt(handle, Curl::kUserAgent, "firesteel/" FIRESTEEL_VERSION);
  curl.easy_setopt(handle, Curl::kErrorBuffer, reason.data());
  curl.easy_setopt(handle, Curl::kWriteFunction, &Download::receive);
  curl.easy_setopt(handle, Curl::kWriteData, &target);
  if (!ca_file.empty()) curl.easy_setopt(handle, Curl::kCaInfo, ca_file.c_str());

  const int code = curl.easy_perform(handle);
  if (target.error) std::rethrow_exception(target.error);
  if (code != 0) return reason[0] != '\0' ? reason.data() : curl.easy_strerror(code);
  long status = 0;
  curl.easy_getinfo(handle, Curl::kResponseCode, &status);
  if (status != 200) return refusal(status);
  target.file.commit();
  return std::nullopt;
}

// Of the processes that want a file at once, one downloads it while the others wait.
std::optional<std::string> download_once(const std::string& url, const Path& path) {
  detail::create_folder_durably(path.parent_path());
  const int folder = open(path.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  const auto unlock = c10::make_scope_exit([folder] { close(folder); });
  if (flock(folder, LOCK_EX) == 0) detail::remove_partial_files(path.parent_path());
  if (is_file(path)) return std::nullopt;
  if (setting("FIRESTEEL_QUIET").empty()) std::cerr << "firesteel: downloading " << path << '\n';
  return download(url, path);
}

}  // namespace

Path pretrained_file(const std::string& model, const std::string& file, const HubOptions& options) {
  if (std::error_code ignored; std::filesystem::is_directory(model, ignored)) {
    if (is_file(Path(model) / file)) return Path(model) / file;
    fail(kPretrainedFile, "expected ", in_quotes(file), " in the folder ", Path(model));
  }
  if (!is_plain(model, 1)) {
    fail(kPretrainedFile, "expected a folder, or a name on the hub such as 'owner/model', got ",
         Path(model));
  }
  constexpr int64_t kDeepest = 16;
  if (!is_plain(file, kDeepest) || !is_plain(options.revision, 0)) {
    fail(kPretrainedFile, "expected a file and a revision of letters, digits and '._-', got ",
         in_quotes(file), " and ", in_quotes(options.revision));
  }

  const Path cache = options.cache.empty() ? user_caches() / "firesteel/hub" : options.cache;
  Path own = cache / folder_name(model) / options.revision / file;
  if (is_file(own)) return own;
  if (Path shared = place_in_hugging_face_cache(model, file, options.revision); is_file(shared)) {
    return shared;
  }
  std::string hub = setting("HF_ENDPOINT", "https://huggingface.co");
  if (!hub.ends_with('/')) hub += '/';
  const auto problem =
      is_offline() ? "HF_HUB_OFFLINE is set"
                   : download_once(hub + model + "/resolve/" + options.revision + '/' + file, own);
  if (problem) {
    fail(kPretrainedFile, in_quotes(model), " is not a folder, and its ", in_quotes(file),
         " is not cached and cannot be downloaded: ", *problem);
  }
  return own;
}

}  // namespace firesteel
