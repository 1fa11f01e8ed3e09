#include "firesteel/io/http/http.h"

#include <c10/util/ScopeExit.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ctime>
#include <memory>

#include "firesteel/core/console.h"
#include "firesteel/core/text.h"
#include "firesteel/io/http/curl.h"
#include "firesteel/io/number_text.h"

namespace firesteel::detail {
namespace {

constexpr size_t kLongestHeaders = size_t{256} << 10;
constexpr double kLongestTimeout = 1e6;  // libcurl counts it in milliseconds, in an int.

std::string_view without_blanks(std::string_view text) {
  constexpr std::string_view kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

/// One request in progress, and libcurl's callbacks for it.
struct Transfer {
  const HttpRequest& request;
  CURL* handle;
  const std::atomic<bool>& cancelled;
  HttpResponse response{};
  size_t header_bytes = 0;
  off_t file_size = 0;
  off_t file_offset = 0;
  std::exception_ptr error{};

  void add_header(std::string_view line) {
    header_bytes += line.size();
    if (header_bytes > kLongestHeaders) too_long("headers", kLongestHeaders);
    // A proxy's answer, or a provisional one, may come before the real one.
    if (line.starts_with("HTTP/")) return response.headers.clear();
    if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      response.headers[lower_case(line.substr(0, colon))] = without_blanks(line.substr(colon + 1));
    }
  }

  void add_body(std::string_view bytes) {
    Curl::get().easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &response.status);
    if (request.receive && response.is_success()) return request.receive(response, bytes);
    if (response.body.size() + bytes.size() > request.longest_body) {
      too_long("body", request.longest_body);
    }
    response.body += bytes;
  }

  [[noreturn]] static void too_long(std::string_view part, size_t limit) {
    throw HttpFailure(concat("the answer has over ", limit, " bytes in its ", part),
                      HttpFailure::Cause::connection);
  }

  // An exception must not pass through libcurl.
  template <void (Transfer::*add)(std::string_view)>
  static size_t on_bytes(char* bytes, size_t /*one*/, size_t size, void* data) {
    auto& self = *static_cast<Transfer*>(data);
    try {
      (self.*add)({bytes, size});
      return size;
    } catch (...) {
      self.error = std::current_exception();
      return 0;
    }
  }

  static size_t on_read(char* buffer, size_t /*one*/, size_t size, void* data) {
    auto& self = *static_cast<Transfer*>(data);
    const size_t wanted = std::min<size_t>(size, self.file_size - self.file_offset);
    if (wanted == 0) return 0;
    const ssize_t got = ::pread(self.request.file, buffer, wanted, self.file_offset);
    if (got <= 0) return CURL_READFUNC_ABORT;
    self.file_offset += got;
    return got;
  }

  // libcurl starts again if it finds that the server has closed a connection that was kept open.
  static int on_seek(void* data, curl_off_t offset, int /*from_the_start*/) {
    static_cast<Transfer*>(data)->file_offset = offset;
    return CURL_SEEKFUNC_OK;
  }

  static int on_progress(void* data, curl_off_t /*to_get*/, curl_off_t /*got*/,
                         curl_off_t /*to_send*/, curl_off_t /*sent*/) {
    return static_cast<Transfer*>(data)->cancelled ? 1 : 0;
  }
};

HttpFailure::Cause cause_of(CURLcode code) {
  switch (code) {
    case CURLE_OPERATION_TIMEDOUT:
      return HttpFailure::Cause::timeout;
    case CURLE_URL_MALFORMAT:
    case CURLE_PEER_FAILED_VERIFICATION:
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_SSL_CACERT_BADFILE:
      return HttpFailure::Cause::setup;
    default:
      return HttpFailure::Cause::connection;
  }
}

}  // namespace

std::string HttpCredentials::without_secrets(std::string text) const {
  for (const std::string& secret : secrets) {
    if (secret.empty()) continue;
    std::string clean;
    size_t from = 0;
    for (size_t at = 0; (at = text.find(secret, from)) != std::string::npos;) {
      clean.append(text, from, at - from).append("***");
      from = at + secret.size();
    }
    text = clean.append(text, from);
  }
  return text;
}

std::string_view HttpResponse::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found != headers.end() ? std::string_view(found->second) : std::string_view();
}

std::optional<HttpSeconds> HttpResponse::retry_after() const {
  const std::string text(header("retry-after"));
  if (text.empty()) return std::nullopt;
  if (const auto seconds = parse_number<uint64_t>(text)) return HttpSeconds(double(*seconds));
  const time_t date = Curl::get().getdate(text.c_str(), nullptr);
  if (date < 0) return std::nullopt;
  return HttpSeconds(std::max(0.0, std::difftime(date, std::time(nullptr))));
}

HttpClient::HttpClient(std::string_view who, HttpCredentials credentials, std::string ca_file)
    : credentials_(std::move(credentials)),
      ca_file_(std::move(ca_file)),
      handle_(Curl::get(who).easy_init()) {
  if (handle_ == nullptr) fail(who, "libcurl cannot make a handle");
}

HttpClient::~HttpClient() { Curl::get().easy_cleanup(handle_); }

void HttpClient::hold_off(HttpSeconds delay) {
  using Clock = std::chrono::steady_clock;
  not_before_ = std::max(not_before_, Clock::now() + std::chrono::ceil<Clock::duration>(delay));
}

void HttpClient::cancel() noexcept {
  const std::scoped_lock lock(mutex_);
  cancelled_ = true;
  woken_.notify_all();
}

HttpResponse HttpClient::send(const HttpRequest& request) {
  using Cause = HttpFailure::Cause;
  const std::string origin = origin_of(request.url);
  if (origin.empty()) throw HttpFailure("the address is not http:// or https://", Cause::setup);
  if (std::unique_lock lock(mutex_);
      woken_.wait_until(lock, not_before_, [this] { return cancelled_.load(); })) {
    throw HttpFailure("the request was cancelled", Cause::connection);
  }

  reserve_standard_descriptors();
  const Curl& curl = Curl::get();
  Transfer transfer{request, handle_, cancelled_};
  std::array<char, CURL_ERROR_SIZE> reason{};
  curl_slist* headers = nullptr;
  const auto forget = c10::make_scope_exit([&] {
    curl.easy_reset(handle_);
    curl.slist_free_all(headers);
  });
  const auto set = [&](CURLoption option, auto value) {
    if (const CURLcode code = curl.easy_setopt(handle_, option, value); code != CURLE_OK) {
      throw HttpFailure(concat("libcurl refuses option ", option, ": ", curl.easy_strerror(code)),
                        Cause::setup);
    }
  };
  const auto add_headers = [&](const std::vector<std::string>& lines) {
    for (const std::string& line : lines) headers = curl.slist_append(headers, line.c_str());
  };

  add_headers({"Expect:"});
  add_headers(request.headers);
  if (origin == credentials_.origin) {
    add_headers(credentials_.headers);
    const std::string& certificate = credentials_.client_certificate;
    if (!certificate.empty()) set(CURLOPT_SSLCERT, certificate.c_str());
  }
  if (!ca_file_.empty()) set(CURLOPT_CAINFO, ca_file_.c_str());
  const long timeout = std::lround(std::ceil(std::min(request.timeout.count(), kLongestTimeout)));
  set(CURLOPT_HTTPHEADER, headers);
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_USERAGENT, "firesteel/" FIRESTEEL_VERSION);
  set(CURLOPT_ERRORBUFFER, reason.data());
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, timeout);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, timeout);
  set(CURLOPT_NOPROGRESS, 0L);
  set(CURLOPT_HEADERFUNCTION, &Transfer::on_bytes<&Transfer::add_header>);
  set(CURLOPT_WRITEFUNCTION, &Transfer::on_bytes<&Transfer::add_body>);
  set(CURLOPT_READFUNCTION, &Transfer::on_read);
  set(CURLOPT_SEEKFUNCTION, &Transfer::on_seek);
  set(CURLOPT_XFERINFOFUNCTION, &Transfer::on_progress);
  for (const CURLoption data : {CURLOPT_HEADERDATA, CURLOPT_WRITEDATA, CURLOPT_READDATA,
                                CURLOPT_SEEKDATA, CURLOPT_XFERINFODATA}) {
    set(data, &transfer);
  }

  if (request.method == "HEAD") {
    set(CURLOPT_NOBODY, 1L);
  } else if (request.file >= 0) {
    struct stat status{};
    if (::fstat(request.file, &status) != 0) throw HttpFailure("the file is gone", Cause::setup);
    transfer.file_size = status.st_size;
    set(CURLOPT_UPLOAD, 1L);
    set(CURLOPT_INFILESIZE_LARGE, curl_off_t{status.st_size});
  } else if (request.method != "GET") {
    set(CURLOPT_CUSTOMREQUEST, std::string(request.method).c_str());
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body.size()));
    set(CURLOPT_POSTFIELDS, request.body.empty() ? "" : request.body.data());
  }

  const CURLcode code = curl.easy_perform(handle_);
  if (transfer.error) std::rethrow_exception(transfer.error);
  if (code != CURLE_OK) {
    const std::string text = reason[0] != '\0' ? reason.data() : curl.easy_strerror(code);
    throw HttpFailure(credentials_.without_secrets(text), cause_of(code));
  }
  curl.easy_getinfo(handle_, CURLINFO_RESPONSE_CODE, &transfer.response.status);
  char* redirect = nullptr;
  curl.easy_getinfo(handle_, CURLINFO_REDIRECT_URL, &redirect);
  if (redirect != nullptr) transfer.response.redirect = redirect;
  return std::move(transfer.response);
}

// Not with libcurl's parser of URLs, which the version in RHEL 8 lacks. The whole text up to the
// path is compared, so an address that a parser might read in two ways equals no other.
std::string origin_of(std::string_view url) {
  for (const auto& [scheme, port] :
       {std::pair<std::string_view, std::string_view>{"http://", ":80"}, {"https://", ":443"}}) {
    std::string origin = lower_case(url.substr(0, url.find_first_of("/?#", scheme.size())));
    if (!origin.starts_with(scheme)) continue;
    if (origin.ends_with(port)) origin.resize(origin.size() - port.size());
    return origin.size() > scheme.size() ? origin : "";
  }
  return "";
}

std::string percent_encoded(std::string_view text) {
  if (text.empty()) return "";
  const Curl& curl = Curl::get();
  const std::unique_ptr<char, decltype(curl.free)> encoded(
      curl.easy_escape(nullptr, text.data(), static_cast<int>(text.size())), curl.free);
  if (!encoded) throw Error("a name is too long for a URL");
  return encoded.get();
}

std::string percent_encoded_path(std::string_view text) {
  std::string path;
  for (size_t slash = 0; (slash = text.find('/')) != std::string_view::npos;) {
    path += percent_encoded(text.substr(0, slash)) + '/';
    text.remove_prefix(slash + 1);
  }
  return path + percent_encoded(text);
}

std::string percent_decoded(std::string_view text) {
  if (text.empty()) return "";
  const Curl& curl = Curl::get();
  int size = 0;
  const std::unique_ptr<char, decltype(curl.free)> decoded(
      curl.easy_unescape(nullptr, text.data(), static_cast<int>(text.size()), &size), curl.free);
  if (!decoded) throw Error("a URL is too long");
  return {decoded.get(), static_cast<size_t>(size)};
}

bool has_space_or_control(std::string_view text) {
  return std::ranges::any_of(text, [](unsigned char c) { return c <= ' ' || c == 0x7F; });
}

}  // namespace firesteel::detail
