#include "firesteel/logging/sinks/json_format.h"

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "firesteel/logging/records/wording.h"

namespace firesteel::detail {
namespace {

using Json = nlohmann::json;

constexpr int kJsonLinesVersion = 1;
// In the order of LogEntry's alternatives.
constexpr std::array<std::string_view, 5> kEntrySections{"scalars", "texts", "histograms", "images",
                                                         "matrices"};

std::string line_start(int64_t step, double time) {
  return "{\"version\":" + std::to_string(kJsonLinesVersion) + ",\"step\":" + std::to_string(step) +
         ",\"time\":" + json_number(time);
}

std::string json_histogram(const LogHistogram& histogram) {
  std::string counts;
  for (const int64_t count : histogram.counts) add_item(counts, std::to_string(count));
  return "{\"min\":" + json_number(histogram.min) + ",\"max\":" + json_number(histogram.max) +
         ",\"counts\":[" + counts + "],\"not_finite\":" + std::to_string(histogram.not_finite) +
         '}';
}

std::string json_parameter(const Value& value) {
  if (value.kind() == Value::Kind::string) return json_string(value.as<std::string>());
  return value.kind() == Value::Kind::real ? json_number(value.as<double>()) : plain_text(value);
}

double number_in(const Json& value) {
  return value.is_string() ? parse_number(value.get<std::string>()).value_or(NAN)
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

std::string json_matrix(const LogMatrix& matrix) {
  std::string rows;
  for (int64_t row = 0; row < matrix.rows; ++row) {
    std::string cells;
    for (int64_t column = 0; column < matrix.columns; ++column) {
      add_item(cells, json_number(matrix.values[row * matrix.columns + column]));
    }
    add_item(rows, '[' + cells + ']');
  }
  std::string labels;
  for (const std::string& label : matrix.labels) add_item(labels, json_string(label));
  return "{\"rows\":[" + rows + "],\"labels\":[" + labels + "]}";
}

std::string json_line(const LogRecord& record) {
  std::array<std::string, kEntrySections.size()> sections;
  std::string goals;
  for (const auto& [name, value] : record.entries) {
    std::string json;
    if (const auto* number = std::get_if<double>(&value)) json = json_number(*number);
    if (const auto* text = std::get_if<std::string>(&value)) json = json_string(*text);
    if (const auto* bins = std::get_if<LogHistogram>(&value)) json = json_histogram(*bins);
    if (const auto* matrix = std::get_if<LogMatrix>(&value)) json = json_matrix(*matrix);
    if (!json.empty()) add_item(sections[value.index()], json_string(name) + ':' + json);
    if (const auto goal = record.goals.find(name); goal != record.goals.end())
      add_item(goals, json_string(name) + ':' + json_string(goal_name(goal->second)));
  }
  std::string parameters;
  for (const auto& [name, value] : record.parameters) {
    add_item(parameters, json_string(name) + ':' + json_parameter(value));
  }
  std::string body;
  const auto add_section = [&](std::string_view name, const std::string& items) {
    if (!items.empty()) body += ',' + json_string(name) + ":{" + items + '}';
  };
  for (size_t i = 0; i < sections.size(); ++i) add_section(kEntrySections[i], sections[i]);
  add_section("goals", goals);
  add_section("parameters", parameters);
  if (body.empty()) return "";
  return line_start(record.step, record.time) + ",\"epoch\":" + std::to_string(record.epoch) +
         body + "}\n";
}

std::string json_status_line(int64_t step, double time, std::string_view status,
                             std::string_view run) {
  return line_start(step, time) + ",\"status\":" + json_string(status) +
         ",\"run\":" + json_string(run) + "}\n";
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
