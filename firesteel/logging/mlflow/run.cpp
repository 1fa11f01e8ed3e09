#include "firesteel/logging/mlflow/run.h"

#include <cmath>

#include "firesteel/core/text.h"
#include "firesteel/formats/logs/json_format.h"
#include "firesteel/io/growing_file.h"
#include "firesteel/io/json.h"
#include "firesteel/io/number_text.h"
#include "firesteel/io/process/environment.h"
#include "firesteel/logging/records/values.h"

namespace firesteel::detail {
namespace {

// The limits of runs/log-batch.
constexpr size_t kMetricsInABatch = 1000;
constexpr size_t kPairsInABatch = 100;
constexpr size_t kBytesInABatch = 900'000;
constexpr size_t kLongestParameter = 6000;
constexpr size_t kLongestTag = 5000;
// After that many, it is tested whether a value in the batch is the cause.
constexpr int kMostBatchFailures = 7;

constexpr std::string_view kRunTag = "firesteel.run";
constexpr std::string_view kDoesNotExist = "RESOURCE_DOES_NOT_EXIST";

Dict json_pair(std::string_view key, std::string_view value, size_t longest) {
  return {{"key", std::string(key)}, {"value", std::string(fit_bytes(valid_utf8(value), longest))}};
}

int64_t milliseconds_of(double seconds) { return std::llround(seconds * 1000); }

}  // namespace

MlflowRun::Item::Item(std::string key, Dict fields)
    : key(std::move(key)), fields(std::move(fields)), json(write_log_json(this->fields)) {}

MlflowRun::MlflowRun(const MLflowOptions& options)
    : client_(MlflowServer::from(options)),
      experiment_(options.experiment),
      name_(options.run_name),
      tags_(options.tags) {
  if (experiment_.empty()) experiment_ = environment_variable("MLFLOW_EXPERIMENT_NAME");
  experiment_id_ = client_.server().or_own_variable("", "MLFLOW_EXPERIMENT_ID");
}

std::shared_ptr<MlflowFiles> MlflowRun::make_file_sink() const {
  return std::make_shared<MlflowFiles>(client_.server(), places_);
}

std::string MlflowRun::find_experiment() {
  // The default experiment may have been given another name.
  if (experiment_.empty()) return experiment_id_.empty() ? "0" : experiment_id_;
  Value found;
  try {
    found = client_.get_experiment(experiment_);
  } catch (const MlflowFailure& failure) {
    if (failure.code != kDoesNotExist) throw;
    try {
      const Dict wanted{{"name", experiment_}};
      return required_text_at(client_.post("experiments/create", wanted, "experiment_id"),
                              {"experiment_id"});
    } catch (const MlflowFailure& race) {
      if (race.code != "RESOURCE_ALREADY_EXISTS") throw;
      found = client_.get_experiment(experiment_);
    }
  }
  std::string id = required_text_at(found, {"experiment", "experiment_id"});
  if (text_at(found, {"experiment", "lifecycle_stage"}) == "deleted") {
    throw Error(concat("the experiment '", printable(experiment_), "' was deleted; restore it ",
                       "(`mlflow experiments restore`) and what is queued will arrive, or use ",
                       "another name"));
  }
  return id;
}

void MlflowRun::open(const RunStart& start) {
  id_ = start.id;
  try {
    find_or_create();
  } catch (const std::exception& error) {
    places_->set_problem(error.what());
    throw;
  }
  unsure_ = false;
  write({});
  catch_up(start.history, start.step);
}

void MlflowRun::find_or_create() {
  const std::string experiment = find_experiment();
  // Even a new run is looked for, since the answer to an earlier runs/create may have been lost.
  const Dict search{{"experiment_ids", Value::List{experiment}},
                    {"filter", concat("tags.`", kRunTag, "` = '", id_, "'")},
                    {"max_results", 1}};
  const Value found = client_.post("runs/search", search, "runs");
  lacks_setup_ = true;
  if (const Value::List& runs = list_at(found, {"runs"}); !runs.empty()) {
    adopt(runs[0]);
    client_.post("runs/update", {{"run_id", run_id_}, {"status", "RUNNING"}}, "run_info");
    return;
  }
  const Dict run{{"experiment_id", experiment},
                 {"run_name", name_},
                 {"start_time", milliseconds_of(seconds_since_1970())},
                 {"tags", Value::List{json_pair(kRunTag, id_, kLongestTag)}}};
  adopt(json_at(client_.post("runs/create", run, "run"), {"run"}));
}

void MlflowRun::adopt(const Value& run) {
  run_id_ = required_text_at(run, {"info", "run_id"});
  places_->set(id_, {run_id_, text_at(run, {"info", "artifact_uri"})});
  last_steps_.clear();
  parameters_.clear();
  for (const Value& metric : list_at(run, {"data", "metrics"})) {
    last_steps_[text_at(metric, {"key"})] = integer_at(metric, {"step"});
  }
  for (const Value& pair : list_at(run, {"data", "params"})) {
    parameters_[text_at(pair, {"key"})] = text_at(pair, {"value"});
  }
}

void MlflowRun::refresh() {
  try {
    adopt(json_at(client_.get_run(run_id_), {"run"}));
  } catch (const MlflowFailure& failure) {
    if (failure.code != kDoesNotExist) throw;
    // The server has come back with another database, or the run was purged.
    const std::string earlier = run_id_;
    find_or_create();
    if (run_id_ != earlier) {
      warn("MLflowLogger ", client_.server().url, " no longer has the run, so the values from ",
           "here on go to a new one");
    }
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
  if (std::exchange(unsure_, true)) refresh();
  if (lacks_setup_) {
    std::vector<Item> tags;
    tags.reserve(tags_.size());
    for (const auto& [key, value] : tags_) {
      tags.emplace_back(key, json_pair(mlflow_key(key), value, kLongestTag));
    }
    send_in_batches("tags", std::move(tags), kPairsInABatch);
    send_parameters(logged_parameters_);
    lacks_setup_ = false;
  }
  for (const LogRecord& record : records) send_parameters(record.parameters);
  send_metrics(records);
  for (const LogRecord& record : records) {
    for (const auto& [name, value] : record.parameters) logged_parameters_[name] = value;
  }
  unsure_ = false;
}

void MlflowRun::send_parameters(const Dict& parameters) {
  std::vector<Item> added;
  std::vector<Item> changed;
  for (const auto& [name, value] : parameters) {
    const std::string key = mlflow_key(name);
    const std::string text(fit_bytes(valid_utf8(plain_text(value)), kLongestParameter));
    const auto [known, is_new] = parameters_.try_emplace(key, text);
    if (is_new) {
      added.emplace_back(key, json_pair(key, text, kLongestParameter));
    } else if (known->second != text) {
      // A parameter cannot be changed, as when a run is resumed for more epochs. A tag can.
      changed.emplace_back(key, json_pair(mlflow_key("changed." + name), text, kLongestTag));
    }
  }
  send_in_batches("params", std::move(added), kPairsInABatch);
  send_in_batches("tags", std::move(changed), kPairsInABatch);
}

void MlflowRun::send_metrics(std::span<const LogRecord> records) {
  std::vector<Item> metrics;
  for (const LogRecord& record : records) {
    for (const auto& [name, value] : record.entries) {
      const auto* number = std::get_if<double>(&value);
      if (number == nullptr) continue;
      const std::string key = mlflow_key(name);
      int64_t& last = last_steps_.try_emplace(key, -1).first->second;
      if (record.step <= last) continue;
      last = record.step;
      metrics.emplace_back(key, Dict{{"key", key},
                                     {"value", *number},
                                     {"timestamp", milliseconds_of(record.time)},
                                     {"step", record.step}});
    }
  }
  send_in_batches("metrics", std::move(metrics), kMetricsInABatch);
}

void MlflowRun::send_in_batches(std::string_view section, std::vector<Item> items, size_t most) {
  std::erase_if(items, [this](const Item& item) { return refused_.contains(item.json); });
  for (std::span<const Item> left = items; !left.empty();) {
    size_t count = 0;
    for (size_t bytes = 0; count < std::min(most, left.size()) && bytes < kBytesInABatch;) {
      bytes += left[count++].json.size();
    }
    const std::span<const Item> batch = left.first(count);
    left = left.subspan(count);
    if (const auto failure = try_batch(section, batch)) {
      int& failures = failures_[batch[0].json];
      if (failure->blame == MlflowFailure::Blame::either && !has_refused_before_ &&
          ++failures < kMostBatchFailures) {
        client_.back_off(failures);
        throw MlflowFailure(*failure);
      }
      send_all_but_refused(section, batch);
    }
    failures_.erase(batch[0].json);
  }
}

std::optional<MlflowFailure> MlflowRun::try_batch(std::string_view section,
                                                  std::span<const Item> items) {
  Value::List list;
  list.reserve(items.size());
  for (const Item& item : items) list.emplace_back(item.fields);
  Dict request{{"run_id", run_id_}};
  request[section] = std::move(list);
  try {
    client_.post("runs/log-batch", request);
    return std::nullopt;
  } catch (const MlflowFailure& failure) {
    if (failure.blame == MlflowFailure::Blame::server) throw;
    return failure;
  }
}

void MlflowRun::send_all_but_refused(std::string_view section, std::span<const Item> items) {
  // A write that changes nothing. It throws if the fault is the server's, or the run's.
  const auto check_server = [&] {
    client_.post("runs/log-batch", {{"run_id", run_id_},
                                    {"metrics", Value::List()},
                                    {"params", Value::List()},
                                    {"tags", Value::List{json_pair(kRunTag, id_, kLongestTag)}}});
  };
  check_server();
  if (items.size() > 1) {
    const size_t half = items.size() / 2;
    for (const auto part : {items.first(half), items.subspan(half)}) {
      if (try_batch(section, part)) send_all_but_refused(section, part);
    }
    return;
  }
  if (!try_batch(section, items)) return;
  const auto refusal = try_batch(section, items);
  if (!refusal) return;
  check_server();
  if (refused_.empty())
    first_refusal_ = concat('\'', printable(items[0].key), "': ", refusal->what());
  refused_.insert(items[0].json);
  has_refused_before_ = true;
}

void MlflowRun::report_refusals() {
  if (!refused_.empty()) throw LogRejected(first_refusal_, std::exchange(refused_, {}).size());
}

void MlflowRun::finish(RunStatus status) {
  const char* name = status == RunStatus::finished ? "FINISHED"
                     : status == RunStatus::failed ? "FAILED"
                                                   : "KILLED";
  write({});
  unsure_ = true;
  client_.post(
      "runs/update",
      {{"run_id", run_id_}, {"status", name}, {"end_time", milliseconds_of(seconds_since_1970())}},
      "run_info");
  unsure_ = false;
}

}  // namespace firesteel::detail
