#pragma once

#include <string>

#include "firesteel/logging/mlflow/answers.h"
#include "firesteel/logging/mlflow/server.h"

namespace firesteel::detail {

/// MLflow's REST API, on one connection. A call that does not work throws an MlflowFailure, and
/// the next one waits for as long as the server has asked.
class MlflowClient {
 public:
  explicit MlflowClient(MlflowServer server);

  const MlflowServer& server() const { return server_; }

  /// `endpoint` is as in "runs/create". The answer has `key`, or is empty.
  Value post(std::string_view endpoint, const Dict& request, std::string_view key = "");
  Value get_run(const std::string& run_id);
  Value get_experiment(const std::string& name);

  /// The address under which the server takes the artifacts of a run. Throws LogRejected if it
  /// does not take them.
  std::string upload_url(const std::string& artifact_uri) const;
  /// Stores `bytes`, or else the open `file`. The server may be silent for `timeout`.
  void upload(const std::string& upload_url, const std::string& path, std::string_view bytes,
              int file, HttpSeconds timeout);

  /// Delays the next call, by longer for each failure in a row.
  void back_off(int failures);
  void cancel() noexcept { http_.cancel(); }

 private:
  Value call(std::string_view what, HttpRequest request, std::string_view key);

  MlflowServer server_;
  HttpClient http_;
};

/// `name` if MLflow takes it as a key; otherwise a near one, with a checksum to keep it apart.
FIRESTEEL_API std::string mlflow_key(std::string_view name);

}  // namespace firesteel::detail
