#pragma once

#include <string>

#include "firesteel/io/http/http.h"
#include "firesteel/logging/mlflow/mlflow_logger.h"

namespace firesteel::detail {

/// Where a tracking server is and how to get in, from the options and MLflow's variables.
struct MlflowServer {
  /// Throws if the options are wrong, with a message that repeats no part of them that is secret.
  static MlflowServer from(const MLflowOptions& options);

  /// `given`, or else a variable that is about one server. That is empty for any other server.
  std::string or_own_variable(const std::string& given, const char* variable) const;

  std::string url;  ///< With no credentials, and no slash at its end.
  /// False if MLFLOW_TRACKING_URI names another scheme, host or port.
  bool owns_variables = true;
  HttpCredentials credentials{};
  std::string ca_file{};
  HttpSeconds timeout{};
};

}  // namespace firesteel::detail
