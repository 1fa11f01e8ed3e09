#include "firesteel/logging/mlflow/server.h"

#include <algorithm>

#include "firesteel/io/http/base64.h"
#include "firesteel/io/http/curl.h"
#include "firesteel/io/process/environment.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kMLflowLogger = "MLflowLogger";

struct Credentials {
  std::string token;
  std::string username;
  std::string password;

  bool empty() const { return token.empty() && username.empty() && password.empty(); }
};

std::string or_variable(const std::string& given, const char* variable) {
  return given.empty() ? std::string(environment_variable(variable)) : given;
}

/// Removes the credentials from `url`, and returns them.
Credentials take_credentials(std::string& url) {
  const size_t start = url.find("://") + 3;
  // The last '@' of all, since people leave '/' and '@' unescaped in passwords.
  const size_t at = url.rfind('@');
  if (at == std::string::npos) return {};
  const std::string both = url.substr(start, at - start);
  url.erase(start, at + 1 - start);
  const size_t colon = std::min(both.find(':'), both.size());
  return {.username = percent_decoded(both.substr(0, colon)),
          .password = percent_decoded(both.substr(std::min(colon + 1, both.size())))};
}

// Where the variables name no server, they are for the one that the program names.
bool variables_are_for(const std::string& url) {
  std::string theirs(environment_variable("MLFLOW_TRACKING_URI"));
  if (theirs.empty()) return true;
  if (origin_of(theirs).empty()) return false;
  take_credentials(theirs);
  return origin_of(theirs) == origin_of(url);
}

// As in MLflow's own client, a user name with a password goes before a token.
void authorize(MlflowServer& server, Credentials credentials) {
  auto& [token, username, password] = credentials;
  token.erase(token.find_last_not_of(" \r\n") + 1);
  if (!username.empty() && (!password.empty() || token.empty())) {
    const std::string encoded = base64(username + ':' + password);
    server.credentials.headers = {"Authorization: Basic " + encoded};
    server.credentials.secrets = {encoded, password.empty() ? username : password};
  } else if (!password.empty()) {
    fail(kMLflowLogger, "expected a username with the password, got none");
  } else if (has_space_or_control(token)) {
    fail(kMLflowLogger, "expected a token of one word, got one with a space or a line break");
  } else if (!token.empty()) {
    server.credentials.headers = {"Authorization: Bearer " + token};
    server.credentials.secrets = {token};
  }
}

}  // namespace

MlflowServer MlflowServer::from(const MLflowOptions& options) {
  MlflowServer server{.url = or_variable(options.tracking_uri, "MLFLOW_TRACKING_URI")};
  std::string& url = server.url;
  if (url.empty()) {
    fail(kMLflowLogger, "expected a tracking_uri or MLFLOW_TRACKING_URI, got neither");
  }
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    fail(kMLflowLogger, "expected a tracking URI that starts with http:// or https://, got another",
         " kind; `mlflow server` serves a folder or a database over HTTP");
  }
  Curl::get(kMLflowLogger);
  Credentials credentials{options.token, options.username, options.password};
  const Credentials in_url = take_credentials(url);
  server.owns_variables = variables_are_for(url);
  if (credentials.empty()) credentials = in_url;
  if (credentials.empty()) {
    credentials = {server.or_own_variable("", "MLFLOW_TRACKING_TOKEN"),
                   server.or_own_variable("", "MLFLOW_TRACKING_USERNAME")};
  }
  if (!credentials.username.empty()) {
    credentials.password = server.or_own_variable(credentials.password, "MLFLOW_TRACKING_PASSWORD");
  }
  authorize(server, credentials);

  url.erase(url.find_last_not_of('/') + 1);
  server.credentials.origin = origin_of(url);
  if (server.credentials.origin.empty() || url.ends_with(':') ||
      url.find_first_of("?#") != std::string::npos || has_space_or_control(url)) {
    fail(kMLflowLogger, "expected a tracking URI of a host and perhaps a path, got one with no ",
         "host, or with a space, '?' or '#'");
  }
  const double seconds = options.timeout.count();
  if (!(seconds > 0)) fail(kMLflowLogger, "expected a timeout above 0 seconds, got ", seconds);
  server.timeout = options.timeout;
  server.ca_file = or_variable(options.ca_file, "MLFLOW_TRACKING_SERVER_CERT_PATH");
  server.credentials.client_certificate =
      server.or_own_variable(options.client_certificate, "MLFLOW_TRACKING_CLIENT_CERT_PATH");
  const std::string workspace = server.or_own_variable("", "MLFLOW_WORKSPACE");
  if (has_space_or_control(workspace)) {
    fail(kMLflowLogger,
         "expected MLFLOW_WORKSPACE to be one word, got one with a space or a line break");
  }
  if (!workspace.empty()) server.credentials.headers.push_back("X-MLFLOW-WORKSPACE: " + workspace);
  return server;
}

std::string MlflowServer::or_own_variable(const std::string& given, const char* variable) const {
  return owns_variables ? or_variable(given, variable) : given;
}

}  // namespace firesteel::detail
