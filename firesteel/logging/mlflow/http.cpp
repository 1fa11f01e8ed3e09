#include "firesteel/logging/mlflow/http.h"

#include <c10/util/ScopeExit.h>

#include <array>
#include <charconv>
#include <fstream>

#include "firesteel/logging/log_sink.h"

namespace firesteel::detail {
namespace {

constexpr size_t kLargestResponse = size_t{64} << 20;

/// A file, up to the size that it had when it was opened: a log may grow during its upload.
struct Upload {
  std::ifstream stream;
  int64_t left = 0;
};

size_t read_upload(char* buffer, size_t /*one*/, size_t size, void* data) {
  auto& [stream, left] = *static_cast<Upload*>(data);
  const int64_t wanted = std::min(static_cast<int64_t>(size), left);
  left -= wanted;
  return stream.read(buffer, wanted) ? wanted : Curl::kAbortRead;
}

size_t keep_response(const char* bytes, size_t /*one*/, size_t size, void* data) {
  auto& body = *static_cast<std::string*>(data);
  if (body.size() + size > kLargestResponse) return 0;
  body.append(bytes, size);
  return size;
}

int is_cancelled(void* data, int64_t /*to_get*/, int64_t /*got*/, int64_t /*to_send*/,
                 int64_t /*sent*/) {
  return *static_cast<std::atomic<bool>*>(data) ? 1 : 0;
}

}  // namespace

HttpClient::HttpClient(HttpSettings settings)
    : curl_(Curl::get("MLflowLogger")), settings_(std::move(settings)), handle_(curl_.easy_init()) {
  if (handle_ == nullptr) fail("MLflowLogger", "libcurl cannot make a handle");
}

HttpClient::~HttpClient() { curl_.easy_cleanup(handle_); }

HttpResponse HttpClient::send(const HttpRequest& request) {
  HttpResponse response;
  Upload upload;
  std::array<char, Curl::kErrorSize> reason{};
  Curl::List* headers = nullptr;
  const auto forget = c10::make_scope_exit([&] {
    curl_.easy_reset(handle_);
    curl_.slist_free_all(headers);
  });
  const auto set = [this](Curl::Option option, auto value) {
    if (const int code = curl_.easy_setopt(handle_, option, value); code != 0) {
      throw LogRejected(concat("libcurl refuses option ", option, ": ", curl_.easy_strerror(code)));
    }
  };
  const auto add_header = [&](const std::string& line) {
    headers = curl_.slist_append(headers, line.c_str());
  };

  const std::string_view method = request.method;
  add_header("Expect:");
  add_header(method == "PUT" ? "Content-Type: application/octet-stream"
                             : "Content-Type: application/json");
  if (!settings_.authorization.empty()) add_header("Authorization: " + settings_.authorization);
  if (!settings_.workspace.empty()) add_header("X-MLFLOW-WORKSPACE: " + settings_.workspace);
  set(Curl::kHttpHeader, headers);
  set(Curl::kUrl, request.url.c_str());
  set(Curl::kCustomRequest, request.method);
  set(Curl::kUserAgent, "firesteel/" FIRESTEEL_VERSION);
  set(Curl::kErrorBuffer, reason.data());
  set(Curl::kNoSignal, 1L);
  set(Curl::kConnectTimeout, settings_.timeout_seconds);
  set(Curl::kLowSpeedLimit, 1L);
  set(Curl::kLowSpeedTime, settings_.timeout_seconds);
  set(Curl::kWriteFunction, &keep_response);
  set(Curl::kWriteData, &response.body);
  set(Curl::kNoProgress, 0L);
  set(Curl::kProgressFunction, &is_cancelled);
  set(Curl::kProgressData, &cancelled_);
  if (!settings_.ca_file.empty()) set(Curl::kCaInfo, settings_.ca_file.c_str());
  if (!settings_.client_certificate.empty()) {
    set(Curl::kSslCert, settings_.client_certificate.c_str());
  }
  if (!request.file.empty()) {
    upload.stream.open(request.file, std::ios::binary | std::ios::ate);
    upload.left = upload.stream.tellg();
    if (!upload.stream.seekg(0)) throw LogRejected(concat("cannot read ", request.file));
    set(Curl::kUpload, 1L);
    set(Curl::kUploadSize, upload.left);
    set(Curl::kReadFunction, &read_upload);
    set(Curl::kReadData, &upload);
  } else if (method != "GET") {
    set(Curl::kPostFieldSize, static_cast<int64_t>(request.body.size()));
    set(Curl::kPostFields, request.body.empty() ? "" : request.body.data());
  }

  if (const int code = curl_.easy_perform(handle_); code != 0) {
    throw Error(reason[0] != '\0' ? reason.data() : curl_.easy_strerror(code));
  }
  curl_.easy_getinfo(handle_, Curl::kResponseCode, &response.status);
  return response;
}

std::string percent_encoded(std::string_view text) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  std::string encoded;
  for (const char c : text) {
    const bool is_plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') ||
                          (c >= '-' && c <= '9') || c == '_' || c == '~';
    const auto byte = static_cast<unsigned char>(c);
    is_plain ? encoded += c : encoded += {'%', kDigits[byte >> 4], kDigits[byte & 15]};
  }
  return encoded;
}

std::string percent_decoded(std::string_view text) {
  std::string decoded;
  for (size_t i = 0; i < text.size(); ++i) {
    const char* digits = text.data() + i + 1;
    unsigned char byte = 0;
    const bool is_escape = text[i] == '%' && i + 2 < text.size() &&
                           std::from_chars(digits, digits + 2, byte, 16).ptr == digits + 2;
    decoded += is_escape ? static_cast<char>(byte) : text[i];
    if (is_escape) i += 2;
  }
  return decoded;
}

}  // namespace firesteel::detail
