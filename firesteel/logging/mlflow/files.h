#pragma once

#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>

#include "firesteel/logging/mlflow/client.h"

namespace firesteel::detail {

/// Where the files of each run go: the thread that opens the runs tells the one that uploads.
class MlflowPlaces {
 public:
  struct Place {
    std::string run_id;
    std::string artifact_uri;
  };

  void set(const std::string& id, Place place);
  /// Says why a run could not be opened, which ends the waits.
  void set_problem(std::string problem);
  /// Waits for the first try to open the run `id`. Throws an Error if it is not open.
  Place get(const std::string& id);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, Place> places_;
  std::string problem_;
};

/// Uploads the strings, images, matrices and artifacts of records.
class MlflowFiles : public LogSink {
 public:
  MlflowFiles(const MlflowServer& server, std::shared_ptr<MlflowPlaces> places);

  std::string name() const override;
  LastSteps open(const RunStart& run) override;
  /// Tries each file that is left once, and throws an Error while some may still be tried again.
  void write(std::span<const LogRecord> records) override;
  void cancel() noexcept override;

 private:
  /// One of the two is set.
  struct Content {
    const LogEntry* entry = nullptr;
    std::shared_ptr<const HeldFile> file{};
  };
  struct Progress {
    int failures = 0;  // While the server was otherwise well.
    int silences = 0;
    bool is_done = false;
  };

  static std::map<std::string, Content> contents_of(std::span<const LogRecord> records);
  void upload(const std::string& url, const std::string& path, const Content& content,
              Progress& progress);

  MlflowClient client_;
  std::shared_ptr<MlflowPlaces> places_;
  std::string id_;
  // Of the records that are being written.
  std::map<std::string, Progress> progress_;
  int rounds_ = 0;
  size_t lost_ = 0;
  std::string first_loss_;
};

}  // namespace firesteel::detail
