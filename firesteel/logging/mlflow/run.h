#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "firesteel/logging/mlflow/files.h"

namespace firesteel::detail {

/// The numbers, parameters, tags and status of one run on a tracking server. Every call may be
/// repeated after it has failed.
class MlflowRun {
 public:
  explicit MlflowRun(const MLflowOptions& options);

  MlflowClient& client() { return client_; }
  std::shared_ptr<MlflowFiles> make_file_sink() const;

  /// Finds the run that is tagged with the id, or creates it. Then sends the numbers that the
  /// run's history has, and the server does not.
  void open(const RunStart& start);
  void write(std::span<const LogRecord> records);
  void finish(RunStatus status);
  /// Throws LogRejected with the count of the values that were refused since the last call, if any.
  void report_refusals();

 private:
  /// A metric, a parameter or a tag.
  struct Item {
    Item(std::string key, Dict fields);

    std::string key;
    Dict fields;
    std::string json;  // Of `fields`. It gives the item's size, and tells it from others.
  };

  std::string find_experiment();
  void find_or_create();
  void adopt(const Value& run);
  /// After a failure, asks what the server has.
  void refresh();
  void catch_up(const std::filesystem::path& log, int64_t step);
  void send_parameters(const Dict& parameters);
  void send_metrics(std::span<const LogRecord> records);

  /// Sends `items` under `section`, in requests of at most `most`.
  void send_in_batches(std::string_view section, std::vector<Item> items, size_t most);
  /// Empty if the server took them. Throws a failure that they cannot have caused.
  std::optional<MlflowFailure> try_batch(std::string_view section, std::span<const Item> items);
  /// Sends all of a failed batch but the items that the server refuses while it takes others.
  void send_all_but_refused(std::string_view section, std::span<const Item> items);

  MlflowClient client_;
  std::shared_ptr<MlflowPlaces> places_ = std::make_shared<MlflowPlaces>();
  std::string experiment_;
  std::string experiment_id_;
  std::string name_;
  std::map<std::string, std::string> tags_;

  std::string id_;      // Firesteel's.
  std::string run_id_;  // MLflow's.
  Dict logged_parameters_;
  // What the server is known to have, by key.
  LogSink::LastSteps last_steps_;
  std::map<std::string, std::string> parameters_;
  bool unsure_ = false;       // A call failed, perhaps after the server had taken a part of it.
  bool lacks_setup_ = false;  // The run is new, and has not had its tags and parameters.

  std::map<std::string, int> failures_;  // Of the batches of this call, by their first items.
  bool has_refused_before_ = false;
  std::set<std::string> refused_;  // Items that are not yet reported.
  std::string first_refusal_;
};

}  // namespace firesteel::detail
