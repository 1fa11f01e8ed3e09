#pragma once

#include <map>
#include <nlohmann/json.hpp>
#include <string>

#include "firesteel/logging/mlflow/server.h"

namespace firesteel::detail {

/// What the server refused, with its reason as one of MLflow's error codes.
class MlflowRefusal : public LogRejected {
 public:
  MlflowRefusal(const std::string& message, std::string code)
      : LogRejected(message), code(std::move(code)) {}

  std::string code;
};

/// MLflow's REST API. A call throws an Error if it may work later, and otherwise LogRejected.
class MlflowClient {
 public:
  explicit MlflowClient(const MLflowOptions& options);

  const std::string& url() const { return server_.url; }

  /// `endpoint` is as in "runs/create".
  nlohmann::json post(std::string_view endpoint, std::string_view body);
  nlohmann::json get(std::string_view endpoint, std::string_view key, std::string_view value);
  /// Stores `bytes`, or else `file`, at `path` among the artifacts of a run.
  void upload(const std::string& artifact_uri, const std::string& path, std::string_view bytes,
              const std::filesystem::path& file = {});

  void cancel() noexcept { http_.cancel(); }

 private:
  nlohmann::json call(std::string_view what, const HttpRequest& request);

  MlflowServer server_;
  HttpClient http_;
  std::map<std::string, int> internal_errors_;  // In a row, by URL.
};

/// `name` if MLflow takes it as a key; otherwise a near one, with a checksum to keep it apart.
FIRESTEEL_API std::string mlflow_key(std::string_view name);

}  // namespace firesteel::detail
