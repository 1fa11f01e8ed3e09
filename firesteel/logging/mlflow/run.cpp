#include "firesteel/logging/mlflow/run.h"

#include <cmath>

#include "firesteel/logging/sinks/json_format.h"
#include "firesteel/logging/sinks/log_file.h"
#include "firesteel/logging/sinks/png.h"
#include "firesteel/logging/text.h"
#include "firesteel/logging/values.h"

namespace firesteel::detail {
namespace {

// The limits of runs/log-batch.
constexpr size_t kMetricsInABatch = 1000;
constexpr size_t kPairsInABatch = 100;
constexpr size_t kBytesInABatch = 900'000;
constexpr size_t kLongestParameter = 6000;
constexpr size_t kLongestTag = 5000;

constexpr std::string_view kRunTag = "firesteel.run";

using JsonFields = std::initializer_list<std::pair<std::string_view, std::string>>;

std::string json_object(JsonFields fields) {
  std::string items;
  for (const auto& [name, json] : fields) add_item(items, json_string(name) + ':' + json);
  return '{' + items + '}';
}

std::string json_pair(std::string_view key, std::string_view value, size_t longest) {
  return json_object(
      {{"key", json_string(key)}, {"value", json_string(fit_bytes(valid_utf8(value), longest))}});
}

std::string milliseconds_text(double seconds) {
  return std::to_string(std::llround(seconds * 1000));
}

std::string text_at(const nlohmann::json& json, const char* path) {
  const nlohmann::json::json_pointer pointer(path);
  if (!json.contains(pointer) || !json[pointer].is_string()) {
    throw LogRejected(concat("expected ", path, " in the response; is this an MLflow server?"));
  }
  return json[pointer].get<std::string>();
}

// Empty lists are left out of a response.
nlohmann::json list_at(const nlohmann::json& json, const char* path) {
  const nlohmann::json::json_pointer pointer(path);
  return json.contains(pointer) && json[pointer].is_array() ? json[pointer]
                                                            : nlohmann::json::array();
}

// Protobuf's JSON may write an integer as a string, and may leave out 0.
int64_t step_of(const nlohmann::json& metric) {
  const auto step = metric.find("step");
  if (step == metric.end()) return 0;
  if (step->is_string()) return std::strtoll(step->get<std::string>().c_str(), nullptr, 10);
  return step->is_number_integer() ? step->get<int64_t>() : 0;
}

}  // namespace

MlflowRun::MlflowRun(const MLflowOptions& options)
    : client_(options),
      experiment_(options.experiment),
      name_(options.run_name),
      tags_(options.tags) {
  if (experiment_.empty()) experiment_ = environment_variable("MLFLOW_EXPERIMENT_NAME");
  if (experiment_.empty()) experiment_id_ = environment_variable("MLFLOW_EXPERIMENT_ID");
}

std::string MlflowRun::find_experiment() {
  // The default experiment may have been given another name.
  if (experiment_.empty()) return experiment_id_.empty() ? "0" : experiment_id_;
  try {
    return text_at(client_.get("experiments/get-by-name", "experiment_name", experiment_),
                   "/experiment/experiment_id");
  } catch (const MlflowRefusal& refusal) {
    if (refusal.code != "RESOURCE_DOES_NOT_EXIST") throw;
  }
  try {
    return text_at(
        client_.post("experiments/create", json_object({{"name", json_string(experiment_)}})),
        "/experiment_id");
  } catch (const MlflowRefusal& refusal) {
    if (refusal.code != "RESOURCE_ALREADY_EXISTS") throw;
    throw Error("another run has just created the experiment");
  }
}

void MlflowRun::open(const std::string& id) {
  const std::string experiment = json_string(find_experiment());
  // Even a new run is looked for, since the answer to an earlier runs/create may have been lost.
  const std::string filter = json_string(concat("tags.`", kRunTag, "` = '", id, "'"));
  const nlohmann::json runs =
      list_at(client_.post("runs/search", json_object({{"experiment_ids", '[' + experiment + ']'},
                                                       {"filter", filter},
                                                       {"max_results", "1"}})),
              "/runs");
  if (runs.empty()) {
    const std::string run =
        json_object({{"experiment_id", experiment},
                     {"run_name", json_string(name_)},
                     {"start_time", milliseconds_text(seconds_since_1970())},
                     {"tags", '[' + json_pair(kRunTag, id, kLongestTag) + ']'}});
    adopt(client_.post("runs/create", run)["run"]);
  } else {
    adopt(runs[0]);
    client_.post("runs/update",
                 json_object({{"run_id", json_string(run_id_)}, {"status", "\"RUNNING\""}}));
  }
  std::vector<std::string> tags;
  tags.reserve(tags_.size());
  for (const auto& [key, value] : tags_)
    tags.push_back(json_pair(mlflow_key(key), value, kLongestTag));
  send_in_batches("tags", tags, kPairsInABatch);
}

void MlflowRun::adopt(const nlohmann::json& run) {
  run_id_ = text_at(run, "/info/run_id");
  artifact_uri_ = text_at(run, "/info/artifact_uri");
  last_steps_.clear();
  parameters_.clear();
  for (const nlohmann::json& metric : list_at(run, "/data/metrics")) {
    last_steps_[text_at(metric, "/key")] = step_of(metric);
  }
  for (const nlohmann::json& pair : list_at(run, "/data/params")) {
    parameters_[text_at(pair, "/key")] = pair.contains("value") ? text_at(pair, "/value") : "";
  }
}

void MlflowRun::catch_up(const std::filesystem::path& log, int64_t step) {
  if (!std::filesystem::is_regular_file(log)) return;
  std::vector<LogRecord> records;
  read_whole_lines(log, [&](std::string_view text) {
    auto line = parse_json_line(text);
    if (line && line->record.step > step) return false;
    if (line) records.push_back(std::move(line->record));
    if (records.size() == kMetricsInABatch) send_metrics(std::exchange(records, {}));
    return true;
  });
  send_metrics(records);
}

void MlflowRun::write(std::span<const LogRecord> records) {
  if (std::exchange(unsure_, true)) adopt(client_.get("runs/get", "run_id", run_id_)["run"]);
  for (const LogRecord& record : records) send_parameters(record.parameters);
  send_metrics(records);
  for (const LogRecord& record : records) {
    for (const LogEntry& entry : record.entries) {
      despite_refusal([&] { upload_entry(entry, record.step); });
    }
    for (const auto& path : record.artifacts) upload_artifact(path);
  }
  unsure_ = false;
  if (const auto refusal = std::exchange(refusal_, {})) throw LogRejected(*refusal);
}

void MlflowRun::send_parameters(const Dict& parameters) {
  std::vector<std::string> added;
  std::vector<std::string> changed;
  for (const auto& [name, value] : parameters) {
    const std::string key = mlflow_key(name);
    const std::string text(fit_bytes(plain_text(value), kLongestParameter));
    const auto [known, is_new] = parameters_.try_emplace(key, text);
    if (is_new) {
      added.push_back(json_pair(key, text, kLongestParameter));
    } else if (known->second != text) {
      // A parameter cannot be changed, as when a run is resumed for more epochs. A tag can.
      changed.push_back(json_pair(mlflow_key("changed." + name), text, kLongestTag));
    }
  }
  send_in_batches("params", added, kPairsInABatch);
  send_in_batches("tags", changed, kPairsInABatch);
}

void MlflowRun::send_metrics(std::span<const LogRecord> records) {
  std::vector<std::string> metrics;
  for (const LogRecord& record : records) {
    for (const auto& [name, value] : record.entries) {
      const auto* number = std::get_if<double>(&value);
      if (number == nullptr) continue;
      const std::string key = mlflow_key(name);
      int64_t& last = last_steps_.try_emplace(key, -1).first->second;
      if (record.step <= last) continue;
      last = record.step;
      metrics.push_back(json_object({{"key", json_string(key)},
                                     {"value", json_number(*number)},
                                     {"timestamp", milliseconds_text(record.time)},
                                     {"step", std::to_string(record.step)}}));
    }
  }
  send_in_batches("metrics", metrics, kMetricsInABatch);
}

void MlflowRun::send_in_batches(std::string_view section, const std::vector<std::string>& items,
                                size_t most) {
  for (size_t next = 0; next < items.size();) {
    std::string batch;
    const size_t end = std::min(next + most, items.size());
    while (next < end && batch.size() < kBytesInABatch) add_item(batch, items[next++]);
    despite_refusal([&] {
      client_.post("runs/log-batch",
                   json_object({{"run_id", json_string(run_id_)}, {section, '[' + batch + ']'}}));
    });
  }
}

void MlflowRun::upload_entry(const LogEntry& entry, int64_t step) {
  const auto upload = [&](std::string_view extension, std::string_view bytes) {
    client_.upload(artifact_uri_, concat("logged/", mlflow_key(entry.name), '/', step, extension),
                   bytes);
  };
  if (const auto* text = std::get_if<std::string>(&entry.value)) upload(".txt", valid_utf8(*text));
  if (const auto* image = std::get_if<LogImage>(&entry.value)) upload(".png", encode_png(*image));
  if (const auto* matrix = std::get_if<LogMatrix>(&entry.value))
    upload(".json", json_matrix(*matrix));
}

void MlflowRun::upload_artifact(const std::filesystem::path& path) {
  const std::filesystem::path root = path.has_filename() ? path : path.parent_path();
  const auto upload = [&](const std::filesystem::path& file) {
    const std::string name = file.lexically_relative(root.parent_path()).generic_string();
    despite_refusal([&] { client_.upload(artifact_uri_, name, {}, file); });
  };
  try {
    if (!std::filesystem::is_directory(root)) return upload(root);
    for (const auto& entry : std::filesystem::recursive_directory_iterator(root)) {
      if (entry.is_regular_file()) upload(entry.path());
    }
  } catch (const std::filesystem::filesystem_error& error) {
    refusal_ = error.what();
  }
}

void MlflowRun::despite_refusal(const std::function<void()>& send) {
  try {
    send();
  } catch (const LogRejected& refusal) {
    if (!refusal_) refusal_ = refusal.what();
  }
}

void MlflowRun::finish(RunStatus status) {
  const char* name = status == RunStatus::finished ? "FINISHED"
                     : status == RunStatus::failed ? "FAILED"
                                                   : "KILLED";
  client_.post("runs/update", json_object({{"run_id", json_string(run_id_)},
                                           {"status", json_string(name)},
                                           {"end_time", milliseconds_text(seconds_since_1970())}}));
}

}  // namespace firesteel::detail
