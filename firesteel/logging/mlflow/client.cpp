#include "firesteel/logging/mlflow/client.h"

#include <zlib.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "firesteel/core/text.h"
#include "firesteel/io/json.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kTrackingApi = "/api/2.0/mlflow/";
constexpr std::string_view kArtifactsApi = "/api/2.0/mlflow-artifacts/artifacts";
constexpr size_t kLongestKey = 250;
constexpr size_t kLongestAnswer = size_t{32} << 20;
constexpr HttpSeconds kLongestRetryAfter{600};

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

// With its port, from "SCHEME://HOST/PATH" or "//HOST/PATH". Empty for a bare path.
std::string host_in(const std::string& address) {
  const size_t slash = address.find('/');
  if (slash == std::string::npos || address.compare(slash, 2, "//") != 0) return "";
  return address.substr(slash + 2, address.find('/', slash + 2) - slash - 2);
}

}  // namespace

MlflowClient::MlflowClient(MlflowServer server)
    : server_(std::move(server)), http_("MLflowLogger", server_.credentials, server_.ca_file) {}

Value MlflowClient::post(std::string_view endpoint, const Dict& request, std::string_view key) {
  const std::string body = write_log_json(request);
  return call(endpoint,
              {.method = "POST",
               .url = concat(server_.url, kTrackingApi, endpoint),
               .body = body,
               .timeout = server_.timeout},
              key);
}

Value MlflowClient::get_run(const std::string& run_id) {
  const std::string url =
      concat(server_.url, kTrackingApi, "runs/get?run_id=", percent_encoded(run_id));
  Value answer = call("runs/get", {.url = url, .timeout = server_.timeout}, "run");
  required_text_at(answer, {"run", "info", "run_id"});
  return answer;
}

Value MlflowClient::get_experiment(const std::string& name) {
  constexpr std::string_view kEndpoint = "experiments/get-by-name";
  const std::string url =
      concat(server_.url, kTrackingApi, kEndpoint, "?experiment_name=", percent_encoded(name));
  return call(kEndpoint, {.url = url, .timeout = server_.timeout}, "experiment");
}

std::string MlflowClient::upload_url(const std::string& artifact_uri) const {
  constexpr std::string_view kProxied = "mlflow-artifacts:";
  const std::string api = concat(server_.url, kArtifactsApi);
  if (artifact_uri.starts_with(api + '/')) {
    return api + percent_encoded_path(artifact_uri.substr(api.size()));
  }
  if (!artifact_uri.starts_with(kProxied)) {
    throw LogRejected(
        "the server does not store this experiment's artifacts itself; start it "
        "with --serve-artifacts, and use a new experiment");
  }
  std::string root = artifact_uri.substr(kProxied.size());
  if (const std::string host = host_in(root); !host.empty() && host != host_in(server_.url)) {
    const std::string shown = printable(server_.credentials.without_secrets(host));
    throw LogRejected(concat("this experiment's artifacts belong on ",
                             fit_bytes(shown, kLongestKey),
                             ", and only the tracking server is called"));
  }
  if (root.starts_with("//")) root.erase(0, root.find('/', 2));
  return api + percent_encoded_path(root);
}

void MlflowClient::upload(const std::string& upload_url, const std::string& path,
                          std::string_view bytes, int file, HttpSeconds timeout) {
  call(concat("artifact '", printable(path), "'"),
       {.method = "PUT",
        .url = upload_url + '/' + percent_encoded_path(path),
        .body = bytes,
        .file = file,
        .timeout = timeout},
       "");
}

// The worker waits between tries too, but hardly at all during a flush. This keeps a bounded number
// of tries from being used up within a short outage.
void MlflowClient::back_off(int failures) {
  constexpr HttpSeconds kFirst{0.1};
  constexpr HttpSeconds kLongest{2.5};
  http_.hold_off(std::min(kFirst * std::exp2(failures - 1), kLongest));
}

Value MlflowClient::call(std::string_view what, HttpRequest request, std::string_view key) {
  request.headers = {request.method == "PUT" ? "Content-Type: application/octet-stream"
                                             : "Content-Type: application/json"};
  request.longest_body = kLongestAnswer;
  HttpResponse response;
  try {
    response = http_.send(request);
  } catch (const HttpFailure& failure) {
    throw MlflowFailure(concat(what, ": ", failure.what()), MlflowFailure::Blame::server);
  }
  if (const auto wait = response.retry_after(); wait && !response.is_success()) {
    http_.hold_off(std::min(*wait, kLongestRetryAfter));
  }
  return mlflow_answer(what, response, key, server_.credentials,
                       server_.owns_variables
                           ? "check the token, or the user name and password"
                           : "check the token, or the user name and password, in MLflowOptions; "
                             "the variables' go only to the server of MLFLOW_TRACKING_URI");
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
