#pragma once

#include <string>
#include <vector>

#include "firesteel/logging/mlflow/http.h"
#include "firesteel/logging/mlflow_logger.h"

namespace firesteel::detail {

/// Where a tracking server is and how to get in, from the options and MLflow's variables.
struct MlflowServer {
  /// Throws if the options are wrong, with a message that repeats no part of them that is secret.
  static MlflowServer from(const MLflowOptions& options);

  /// `text` with each credential replaced by stars.
  std::string without_secrets(std::string text) const;

  std::string url;  ///< With no credentials, and no slash at its end.
  HttpSettings settings;
  std::vector<std::string> secrets;
};

}  // namespace firesteel::detail
