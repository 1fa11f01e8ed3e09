#include "firesteel/logging/mlflow/client.h"

#include <zlib.h>

#include <algorithm>
#include <array>

#include "firesteel/logging/text.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kTrackingApi = "/api/2.0/mlflow/";
constexpr std::string_view kArtifactsApi = "/api/2.0/mlflow-artifacts/artifacts";
constexpr size_t kLongestKey = 250;
constexpr size_t kLongestReason = 300;
// After that many, the request is taken to be the cause, so that it does not block all others.
constexpr int kMostInternalErrors = 7;

// MLflow takes every letter and digit of Unicode. These are the commonest.
bool is_key_character(char32_t code) {
  constexpr std::array<std::pair<char32_t, char32_t>, 16> kRanges{{{' ', ' '},
                                                                   {'-', ':'},
                                                                   {'A', 'Z'},
                                                                   {'_', '_'},
                                                                   {'a', 'z'},
                                                                   {0xC0, 0xD6},
                                                                   {0xD8, 0xF6},
                                                                   {0xF8, 0x24F},
                                                                   {0x391, 0x3A1},
                                                                   {0x3A3, 0x3CE},
                                                                   {0x400, 0x481},
                                                                   {0x3041, 0x3096},
                                                                   {0x30A1, 0x30FA},
                                                                   {0x30FC, 0x30FC},
                                                                   {0x4E00, 0x9FFF},
                                                                   {0xAC00, 0xD7A3}}};
  return std::ranges::any_of(
      kRanges, [=](auto range) { return code >= range.first && code <= range.second; });
}

std::string string_in(const nlohmann::json& json, const char* key) {
  const auto found = json.find(key);
  return found != json.end() && found->is_string() ? found->get<std::string>() : "";
}

// With its port, from "SCHEME://HOST/PATH" or "//HOST/PATH". Empty for a bare path.
std::string host_in(const std::string& address) {
  const size_t slash = address.find('/');
  if (slash == std::string::npos || address.compare(slash, 2, "//") != 0) return "";
  return address.substr(slash + 2, address.find('/', slash + 2) - slash - 2);
}

}  // namespace

MlflowClient::MlflowClient(const MLflowOptions& options)
    : server_(MlflowServer::from(options)), http_(server_.settings) {}

nlohmann::json MlflowClient::post(std::string_view endpoint, std::string_view body) {
  return call(endpoint, {"POST", concat(url(), kTrackingApi, endpoint), body});
}

nlohmann::json MlflowClient::get(std::string_view endpoint, std::string_view key,
                                 std::string_view value) {
  return call(endpoint, {"GET", concat(url(), kTrackingApi, endpoint, '?', key, '=',
                                       percent_encoded(value))});
}

void MlflowClient::upload(const std::string& artifact_uri, const std::string& path,
                          std::string_view bytes, const std::filesystem::path& file) {
  constexpr std::string_view kProxied = "mlflow-artifacts:";
  const std::string api = concat(url(), kArtifactsApi);
  std::string root;
  if (artifact_uri.starts_with(api + '/')) {
    root = artifact_uri.substr(api.size());
  } else if (artifact_uri.starts_with(kProxied)) {
    root = artifact_uri.substr(kProxied.size());
    const std::string host = host_in(root);
    if (!host.empty() && host != host_in(url())) {
      throw LogRejected(concat("this experiment's artifacts belong on ", printable(host),
                               ", and only the tracking server is called"));
    }
    if (root.starts_with("//")) root.erase(0, root.find('/', 2));
  } else {
    throw LogRejected(
        "the server does not store this experiment's artifacts itself; start it "
        "with --serve-artifacts, and use a new experiment");
  }
  call(concat("artifact '", printable(path), "'"),
       {"PUT", api + percent_encoded(root + '/' + path), bytes, file});
}

nlohmann::json MlflowClient::call(std::string_view what, const HttpRequest& request) {
  const auto [status, body] = http_.send(request);
  const int errors = status == 500 ? ++internal_errors_[request.url] : 0;
  if (errors == 0 || errors == kMostInternalErrors) internal_errors_.erase(request.url);
  nlohmann::json json = nlohmann::json::parse(body, nullptr, /*allow_exceptions=*/false);
  if (status / 100 == 2 && (json.is_object() || body.empty())) return json;

  std::string reason = server_.without_secrets(string_in(json, "message"));
  if (status == 401 || status == 403) reason = "check the token, or the user name and password";
  if (status / 100 == 3) reason = "a redirect is not followed, so give the final address";
  if (reason.empty() && status < 500 && status != 429) reason = "is this an MLflow server?";
  const std::string message = concat(what, ": HTTP ", status, reason.empty() ? "" : ": ",
                                     fit_bytes(printable(reason), kLongestReason));
  const bool may_pass = status == 408 || status == 429 ||
                        (status >= 500 && status != 501 && errors < kMostInternalErrors);
  if (may_pass) throw Error(message);
  throw MlflowRefusal(message, string_in(json, "error_code"));
}

std::string mlflow_key(std::string_view name) {
  std::string key = keep_only(name, is_key_character);
  // A key is also a path on the server, which must be in its normal form.
  for (size_t i = 0; i < key.size(); ++i) {
    const bool starts_part = i == 0 || key[i - 1] == '/';
    if (key[i] == '/' && (starts_part || i + 1 == key.size())) key[i] = '_';
    if (key[i] == '.' && starts_part) key[i] = '_';
  }
  if (key == name && key.size() <= kLongestKey) return key;
  const uLong sum = crc32_z(0, reinterpret_cast<const Bytef*>(name.data()), name.size());
  const std::string suffix = concat('-', std::hex, sum);
  return concat(fit_bytes(key, kLongestKey - suffix.size()), suffix);
}

}  // namespace firesteel::detail
