#pragma once

#include <atomic>
#include <filesystem>
#include <string>
#include <string_view>

#include "firesteel/net/curl.h"

namespace firesteel::detail {

struct HttpSettings {
  std::string authorization;  ///< The header's value, or empty.
  std::string workspace;      ///< Likewise.
  std::string ca_file;
  std::string client_certificate;
  long timeout_seconds = 0;  ///< For a connection to open, and for one that has gone silent.
};

struct HttpRequest {
  const char* method;
  std::string url;
  std::string_view body;
  std::filesystem::path file;  ///< If set, it is streamed as the body.
};

struct HttpResponse {
  long status = 0;
  std::string body;
};

/// Keeps its connection open between requests. It follows no redirect, so credentials go only to
/// the address that was given.
class HttpClient {
 public:
  explicit HttpClient(HttpSettings settings);
  HttpClient(const HttpClient&) = delete;
  HttpClient& operator=(const HttpClient&) = delete;
  ~HttpClient();

  /// Throws an Error if no response came, and LogRejected if the file cannot be opened.
  HttpResponse send(const HttpRequest& request);
  /// Ends the request in progress within a second, and all later ones. Any thread may call it.
  void cancel() noexcept { cancelled_ = true; }

 private:
  const Curl& curl_;
  HttpSettings settings_;
  Curl::Easy* handle_;
  std::atomic<bool> cancelled_ = false;
};

/// `text` for use in a URL's path or query. Slashes stay.
std::string percent_encoded(std::string_view text);
std::string percent_decoded(std::string_view text);

}  // namespace firesteel::detail
