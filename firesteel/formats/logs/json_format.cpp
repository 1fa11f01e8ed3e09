#include "firesteel/formats/logs/json_format.h"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "firesteel/io/json.h"
#include "firesteel/io/number_text.h"

namespace firesteel::detail {
namespace {

using Json = nlohmann::json;

constexpr int kJsonLinesVersion = 1;
// In the order of LogEntry's alternatives.
constexpr std::array<std::string_view, 5> kEntrySections{"scalars", "texts", "histograms", "images",
                                                         "matrices"};

Dict line_start(int64_t step, double time) {
  return {{"version", kJsonLinesVersion}, {"step", step}, {"time", time}};
}

// Null for an image, which the format does not keep.
Value json_entry(const LogEntry& entry) {
  if (const auto* number = std::get_if<double>(&entry.value)) return *number;
  if (const auto* text = std::get_if<std::string>(&entry.value)) return *text;
  if (const auto* matrix = std::get_if<LogMatrix>(&entry.value)) return json_matrix(*matrix);
  const auto* bins = std::get_if<LogHistogram>(&entry.value);
  if (bins == nullptr) return {};
  return Dict{{"min", bins->min},
              {"max", bins->max},
              {"counts", bins->counts},
              {"not_finite", bins->not_finite}};
}

double number_in(const Json& value) {
  return value.is_string() ? parse_number<double>(value.get<std::string>()).value_or(NAN)
                           : value.get<double>();
}

// The library would cast a number that does not fit, which is undefined.
int64_t integer_in(const Json& value) {
  const double number = value.get<double>();
  if (!(std::abs(number) < 9e18)) throw std::out_of_range("not a 64-bit integer");
  return value.get<int64_t>();
}

Value parameter_in(const Json& value) {
  if (value.is_string()) return value.get<std::string>();
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number_float()) return value.get<double>();
  const bool fits = !value.is_number_unsigned() || value.get<uint64_t>() <= INT64_MAX;
  return value.is_number() && fits ? Value(value.get<int64_t>()) : Value(value.dump());
}

LogMatrix matrix_in(const Json& json) {
  const Json& rows = json.at("rows");
  LogMatrix matrix{.rows = std::ssize(rows), .columns = std::ssize(rows.at(0))};
  for (const Json& label : json.at("labels")) matrix.labels.push_back(label.get<std::string>());
  for (const Json& row : rows) {
    for (int64_t column = 0; column < matrix.columns; ++column) {
      matrix.values.push_back(number_in(row.at(column)));
    }
  }
  return matrix;
}

LogHistogram histogram_in(const Json& json) {
  LogHistogram histogram{.min = number_in(json.at("min")),
                         .max = number_in(json.at("max")),
                         .not_finite = integer_in(json.at("not_finite"))};
  for (const Json& count : json.at("counts")) histogram.counts.push_back(integer_in(count));
  return histogram;
}

JsonLine line_in(const Json& json) {
  JsonLine line{.record = {.step = integer_in(json.at("step")),
                           .epoch = json.contains("epoch") ? integer_in(json["epoch"]) : 0,
                           .time = json.at("time").get<double>()},
                .status = json.value("status", "")};
  std::vector<LogEntry>& entries = line.record.entries;
  for (const auto& [section, items] : json.items()) {
    if (!items.is_object()) continue;
    for (const auto& [name, value] : items.items()) {
      if (section == "scalars") entries.push_back({name, number_in(value)});
      if (section == "texts") entries.push_back({name, value.get<std::string>()});
      if (section == "histograms") entries.push_back({name, histogram_in(value)});
      if (section == "matrices") entries.push_back({name, matrix_in(value)});
      if (section == "parameters" && value.is_primitive())
        line.record.parameters[name] = parameter_in(value);
      for (const Goal goal : {Goal::maximize, Goal::minimize}) {
        if (section == "goals" && value == goal_name(goal)) line.record.goals[name] = goal;
      }
    }
  }
  return line;
}

}  // namespace

std::string_view status_name(RunStatus status) {
  return status == RunStatus::finished ? "finished"
         : status == RunStatus::failed ? "failed"
                                       : "stopped";
}

Dict json_matrix(const LogMatrix& matrix) {
  Value::List rows;
  for (int64_t row = 0; row < matrix.rows; ++row) {
    const auto cells = matrix.values.begin() + row * matrix.columns;
    rows.emplace_back(Value::List(cells, cells + matrix.columns));
  }
  Dict json;
  json["rows"] = std::move(rows);
  json["labels"] = matrix.labels;
  return json;
}

std::string json_line(const LogRecord& record) {
  std::array<Dict, kEntrySections.size()> sections;
  Dict goals;
  for (const LogEntry& entry : record.entries) {
    if (Value json = json_entry(entry); !json.is_null())
      sections[entry.value.index()][entry.name] = std::move(json);
    if (const auto goal = record.goals.find(entry.name); goal != record.goals.end())
      goals[entry.name] = std::string(goal_name(goal->second));
  }
  Dict line = line_start(record.step, record.time);
  line["epoch"] = record.epoch;
  const size_t bare_size = line.size();
  const auto add_section = [&](std::string_view name, Dict items) {
    if (!items.empty()) line[name] = std::move(items);
  };
  for (size_t i = 0; i < sections.size(); ++i)
    add_section(kEntrySections[i], std::move(sections[i]));
  add_section("goals", std::move(goals));
  add_section("parameters", record.parameters);
  return line.size() == bare_size ? "" : write_log_json(line) + '\n';
}

std::string json_status_line(int64_t step, double time, std::string_view status,
                             std::string_view run) {
  Dict line = line_start(step, time);
  line["status"] = std::string(status);
  line["run"] = std::string(run);
  return write_log_json(line) + '\n';
}

std::optional<JsonLine> parse_json_line(std::string_view line) {
  try {
    const Json json = Json::parse(line);
    if (const int64_t version = integer_in(json.at("version")); version > kJsonLinesVersion) {
      throw LogRejected(concat("expected a log of version ", kJsonLinesVersion, ", got ", version,
                               "; it needs a newer Firesteel"));
    }
    return line_in(json);
  } catch (const Json::exception&) {
    return std::nullopt;
  } catch (const std::out_of_range&) {
    return std::nullopt;
  }
}

}  // namespace firesteel::detail
