#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "firesteel/logging/mlflow/client.h"

namespace firesteel::detail {

/// One run on a tracking server. Every call may be repeated after it has failed.
class MlflowRun {
 public:
  explicit MlflowRun(const MLflowOptions& options);

  MlflowClient& client() { return client_; }

  /// Finds the run that is tagged with `id`, or creates it.
  void open(const std::string& id);
  /// Sends the numbers up to `step` that a JSON Lines log has, and the server does not.
  void catch_up(const std::filesystem::path& log, int64_t step);
  void write(std::span<const LogRecord> records);
  void finish(RunStatus status);

 private:
  std::string find_experiment();
  void adopt(const nlohmann::json& run);
  void send_parameters(const Dict& parameters);
  void send_metrics(std::span<const LogRecord> records);
  /// Sends `items` of JSON under `section`, in requests of at most `most`.
  void send_in_batches(std::string_view section, const std::vector<std::string>& items,
                       size_t most);
  void upload_entry(const LogEntry& entry, int64_t step);
  void upload_artifact(const std::filesystem::path& path);
  /// Notes a refusal and goes on, so that one bad item does not take the others with it.
  void despite_refusal(const std::function<void()>& send);

  MlflowClient client_;
  std::string experiment_;
  std::string experiment_id_;
  std::string name_;
  std::map<std::string, std::string> tags_;

  std::string run_id_;
  std::string artifact_uri_;
  // What the server is known to have, by key.
  LogSink::LastSteps last_steps_;
  std::map<std::string, std::string> parameters_;
  bool unsure_ = false;  // A write failed, perhaps after the server had taken a part of it.
  std::optional<std::string> refusal_;
};

}  // namespace firesteel::detail
