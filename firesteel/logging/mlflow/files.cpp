#include "firesteel/logging/mlflow/files.h"

#include <cmath>

#include "firesteel/core/text.h"
#include "firesteel/formats/logs/json_format.h"
#include "firesteel/formats/logs/pictures.h"
#include "firesteel/io/json.h"
#include "firesteel/logging/sinks/held_file.h"

namespace firesteel::detail {
namespace {

constexpr int kMostFileFailures = 10;
// What one failure counts for, if the server blames the file, or has had all of it and is silent.
constexpr int kWeightOfRefusal = 5;
constexpr int kWeightOfSilence = 3;

// Null for what is not stored as a file.
const char* extension_of(const LogEntry& entry) {
  if (std::holds_alternative<std::string>(entry.value)) return ".txt";
  if (std::holds_alternative<LogImage>(entry.value)) return ".png";
  return std::holds_alternative<LogMatrix>(entry.value) ? ".json" : nullptr;
}

std::string file_content_of(const LogEntry& entry) {
  if (const auto* text = std::get_if<std::string>(&entry.value)) return valid_utf8(*text);
  if (const auto* image = std::get_if<LogImage>(&entry.value)) return png_of(*image);
  return write_log_json(json_matrix(std::get<LogMatrix>(entry.value)));
}

}  // namespace

void MlflowPlaces::set(const std::string& id, Place place) {
  const std::scoped_lock lock(mutex_);
  places_[id] = std::move(place);
  problem_.clear();
  changed_.notify_all();
}

void MlflowPlaces::set_problem(std::string problem) {
  const std::scoped_lock lock(mutex_);
  problem_ = std::move(problem);
  changed_.notify_all();
}

MlflowPlaces::Place MlflowPlaces::get(const std::string& id) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return places_.contains(id) || !problem_.empty(); });
  if (!places_.contains(id)) throw Error(problem_);
  return places_[id];
}

MlflowFiles::MlflowFiles(const MlflowServer& server, std::shared_ptr<MlflowPlaces> places)
    : client_(server), places_(std::move(places)) {}

std::string MlflowFiles::name() const {
  return "MLflowLogger " + client_.server().url + " (files)";
}

LogSink::LastSteps MlflowFiles::open(const RunStart& run) {
  id_ = run.id;
  return {};
}

void MlflowFiles::cancel() noexcept {
  client_.cancel();
  places_->set_problem("cancelled");
}

// Of two with one path, the later is the one to keep.
std::map<std::string, MlflowFiles::Content> MlflowFiles::contents_of(
    std::span<const LogRecord> records) {
  std::map<std::string, Content> contents;
  for (const LogRecord& record : records) {
    for (const LogEntry& entry : record.entries) {
      if (const char* extension = extension_of(entry)) {
        contents[concat("logged/", mlflow_key(entry.name), '/', std::to_string(record.step),
                        extension)] = {.entry = &entry};
      }
    }
    for (const auto& file :
         record.held_files.empty() ? hold_files(record.artifacts) : record.held_files) {
      contents[valid_utf8(file->name())] = {.file = file};
    }
  }
  return contents;
}

void MlflowFiles::write(std::span<const LogRecord> records) {
  const std::map<std::string, Content> contents = contents_of(records);
  if (contents.empty()) return;
  const MlflowPlaces::Place place = places_->get(id_);
  std::string problem;
  for (const auto& [path, content] : contents) {
    Progress& progress = progress_[path];
    if (progress.is_done) continue;
    const auto give_up = [&](const Error& error) {
      if (lost_++ == 0) first_loss_ = error.what();
    };
    const int silences = progress.silences;
    try {
      upload(client_.upload_url(place.artifact_uri), path, content, progress);
    } catch (const MlflowFailure& failure) {
      // An outage does not count against the file: then this throws too.
      try {
        client_.get_run(place.run_id);
      } catch (const MlflowFailure&) {
        progress.silences = silences;
        throw;
      }
      progress.failures += failure.blame == MlflowFailure::Blame::request ? kWeightOfRefusal
                           : progress.silences > silences                 ? kWeightOfSilence
                                                                          : 1;
      if (progress.failures < kMostFileFailures) {
        problem = failure.what();
        continue;
      }
      give_up(failure);
    } catch (const LogRejected& refusal) {
      give_up(refusal);
    }
    progress.is_done = true;
  }
  if (!problem.empty()) {
    client_.back_off(++rounds_);
    throw Error(problem);
  }
  progress_.clear();
  rounds_ = 0;
  if (lost_ > 0) throw LogRejected(first_loss_, std::exchange(lost_, 0));
}

// The server answers only when it has copied the file to its own store, which takes longer for a
// large one. A wait that was too short is doubled.
void MlflowFiles::upload(const std::string& url, const std::string& path, const Content& content,
                         Progress& progress) {
  const std::string bytes = content.entry != nullptr ? file_content_of(*content.entry) : "";
  const std::shared_ptr<const HeldFile> file =
      content.file ? HeldFile::opened(content.file) : nullptr;
  const HttpSeconds timeout =
      (client_.server().timeout + upload_time(file ? file->size() : bytes.size())) *
      std::exp2(progress.silences);
  const auto began = std::chrono::steady_clock::now();
  try {
    client_.upload(url, path, bytes, file ? file->descriptor() : -1, timeout);
  } catch (const MlflowFailure&) {
    if (std::chrono::steady_clock::now() - began >= timeout) ++progress.silences;
    throw;
  }
}

}  // namespace firesteel::detail
