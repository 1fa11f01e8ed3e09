#pragma once

// The HTTP client of the hub and of MLflow.

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "firesteel/core/error.h"

namespace firesteel::detail {

using HttpSeconds = std::chrono::duration<double>;

/// What only one server may get.
struct HttpCredentials {
  std::string origin;                ///< Of that server, as `origin_of` gives it.
  std::vector<std::string> headers;  ///< Each as "Name: value".
  std::string client_certificate;
  std::vector<std::string> secrets;  ///< What must be in no message.

  /// `text` with each secret replaced by stars.
  std::string without_secrets(std::string text) const;
};

struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string, std::less<>> headers;  ///< By their names in lower case.
  std::string redirect;                                     ///< A whole URL, or empty.
  std::string body;

  bool is_success() const { return status / 100 == 2; }
  /// Empty if there is none.
  std::string_view header(std::string_view name) const;
  /// The wait that `Retry-After` asks for, as seconds or as a date.
  std::optional<HttpSeconds> retry_after() const;
};

struct HttpRequest {
  std::string_view method = "GET";  ///< Or HEAD, POST or PUT.
  std::string url;
  std::vector<std::string> headers{};
  std::string_view body{};
  int file = -1;  ///< If set, the body is this open file, up to the size that it has now.
  /// For the connection to open, and for one that has gone silent.
  HttpSeconds timeout{60};
  /// A longer answer is an HttpFailure, unless it goes to `receive`.
  size_t longest_body = size_t{1} << 20;
  /// If set, it gets the body of a successful answer, piece by piece. It may throw.
  std::function<void(const HttpResponse& so_far, std::string_view bytes)> receive{};
};

/// No whole answer came.
class HttpFailure : public Error {
 public:
  enum class Cause : uint8_t { connection, timeout, setup };

  HttpFailure(const std::string& message, Cause cause) : Error(message), cause(cause) {}

  Cause cause;  ///< `setup` is a bad address or certificate, which waiting does not mend.
};

/// Keeps its connection open between requests. It follows no redirect, and adds the credentials
/// only to a request for their own origin.
class HttpClient {
 public:
  /// Throws in the name of `who` if libcurl is not installed.
  HttpClient(std::string_view who, HttpCredentials credentials, std::string ca_file);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  const HttpCredentials& credentials() const { return credentials_; }

  /// Returns an answer of any status. Throws HttpFailure if there is none.
  HttpResponse send(const HttpRequest& request);
  /// Makes the next request wait until this long from now.
  void hold_off(HttpSeconds delay);
  /// Ends the request in progress within a second, and all later ones. Any thread may call it.
  void cancel() noexcept;

 private:
  HttpCredentials credentials_;
  std::string ca_file_;
  void* handle_;
  std::chrono::steady_clock::time_point not_before_;
  std::mutex mutex_;
  std::condition_variable woken_;
  std::atomic<bool> cancelled_ = false;
};

/// "scheme://host:port" in lower case, without a port that is the default. Empty unless the scheme
/// is http or https. Two spellings of one host are two origins.
std::string origin_of(std::string_view url);

/// `text` for use in a URL. `percent_encoded_path` leaves the slashes.
std::string percent_encoded(std::string_view text);
std::string percent_encoded_path(std::string_view text);
std::string percent_decoded(std::string_view text);

bool has_space_or_control(std::string_view text);

}  // namespace firesteel::detail
