#pragma once

#include <chrono>
#include <map>
#include <memory>
#include <string>

#include "firesteel/logging/records/log_sink.h"

namespace firesteel {

namespace detail {
class MlflowFiles;
class MlflowRun;
}  // namespace detail

/// A string that is left empty comes from the variable beside it, as in MLflow's own client. If
/// MLFLOW_TRACKING_URI names another server than `tracking_uri`, the variables' credentials are not
/// used.
struct MLflowOptions {
  std::string tracking_uri;  ///< MLFLOW_TRACKING_URI. It starts with http:// or https://.
  std::string experiment;    ///< MLFLOW_EXPERIMENT_NAME, or "Default". It is created if missing.
  std::string run_name;      ///< By default the server makes one up.
  std::map<std::string, std::string> tags;
  std::string token;               ///< MLFLOW_TRACKING_TOKEN
  std::string username;            ///< MLFLOW_TRACKING_USERNAME
  std::string password;            ///< MLFLOW_TRACKING_PASSWORD
  std::string ca_file;             ///< MLFLOW_TRACKING_SERVER_CERT_PATH
  std::string client_certificate;  ///< MLFLOW_TRACKING_CLIENT_CERT_PATH
  /// How long a server may stay silent before the request is tried again. An upload gets a second
  /// more for each megabyte.
  std::chrono::duration<double> timeout{60};
};

/// Logs to an MLflow tracking server: numbers as metrics, and strings, images and matrices as
/// artifacts. Histograms are left out. A resumed run continues the same MLflow run.
class FIRESTEEL_API MLflowLogger : public LogSink {
 public:
  /// Throws if the options are wrong or libcurl is not installed. It does not yet call the server.
  explicit MLflowLogger(const MLflowOptions& options = {});

  std::string name() const override;
  LastSteps open(const RunStart& run) override;
  void write(std::span<const LogRecord> records) override;
  void flush() override;
  void finish(RunStatus status) override;
  void cancel() noexcept override;
  std::shared_ptr<LogSink> file_sink() override;

 private:
  std::shared_ptr<detail::MlflowRun> run_;
  std::shared_ptr<detail::MlflowFiles> files_;  // For callers that do not use `file_sink`.
};

}  // namespace firesteel
