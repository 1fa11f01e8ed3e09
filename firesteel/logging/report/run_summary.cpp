#include "firesteel/logging/report/run_summary.h"

#include <algorithm>
#include <functional>

#include "firesteel/core/text.h"
#include "firesteel/formats/logs/json_format.h"
#include "firesteel/io/json.h"
#include "firesteel/io/number_text.h"

namespace firesteel::detail {
namespace {

constexpr size_t kLongestShownText = 10'000;

template <class Map, class ToJson>
Value::List json_by_name(const Map& items, const ToJson& to_json) {
  // Pairs and not an object, in which a name such as __proto__ would mean something.
  Value::List pairs;
  pairs.reserve(items.size());
  for (const auto& [name, item] : items) {
    Value::List pair{name, Value()};
    pair[1] = to_json(item);
    pairs.emplace_back(std::move(pair));
  }
  return pairs;
}

size_t matrix_bytes(const LogMatrix& matrix) {
  size_t bytes = matrix.values.size() * sizeof(double);
  for (const std::string& label : matrix.labels) bytes += sizeof(std::string) + label.size();
  return bytes;
}

size_t string_bytes(const Value& value) {
  return value.kind() == Value::Kind::string ? value.as<std::string>().size() : 0;
}

}  // namespace

template <class Item>
Item& RunSummary::item_of(std::map<std::string, Item>& items, const std::string& key) {
  const auto [place, is_new] = items.try_emplace(key);
  if (is_new) {
    ++size_.names;
    size_.name_bytes += key.size();
  }
  return place->second;
}

void RunSummary::add(const LogRecord& record) {
  step_ = std::max(step_, record.step);
  epoch_ = std::max(epoch_, record.epoch);
  updated_ = std::max(updated_, record.time);
  for (const auto& [key, value] : record.parameters) {
    if (!parameters_.contains(key)) {
      ++size_.names;
      size_.name_bytes += key.size();
    }
    size_.name_bytes += string_bytes(value);
    size_.name_bytes -= string_bytes(std::exchange(parameters_[key], value));
  }
  for (const auto& [key, value] : record.entries) {
    if (const auto* number = std::get_if<double>(&value)) {
      Curve& curve = item_of(curves_, key);
      size_.points -= curve.size();
      curve.add({record.step, *number}, most_buckets_);
      size_.points += curve.size();
    } else if (const auto* matrix = std::get_if<LogMatrix>(&value)) {
      auto& last = item_of(matrices_, key);
      size_.extra_bytes -= matrix_bytes(last.second);
      last = {record.step, *matrix};
      size_.extra_bytes += matrix_bytes(last.second);
    } else if (const auto* text = std::get_if<std::string>(&value)) {
      std::string& last = item_of(texts_, key);
      size_.extra_bytes -= last.size();
      last = fit_bytes(valid_utf8(*text), kLongestShownText);
      size_.extra_bytes += last.size();
    }
  }
  for (const auto& [key, goal] : record.goals) {
    if (curves_.contains(key)) goals_[key] = goal;
  }
  while (size_.points > kMostPagePoints && most_buckets_ > 1) thin(most_buckets_ / 2);
}

void RunSummary::thin(size_t most_buckets) {
  most_buckets_ = std::min(most_buckets_, most_buckets);
  size_.points = 0;
  for (auto& [key, curve] : curves_) {
    curve.thin(most_buckets_);
    size_.points += curve.size();
  }
}

void RunSummary::drop_extras() {
  matrices_.clear();
  texts_.clear();
  size_.extra_bytes = 0;
}

std::string RunSummary::json() const {
  const auto matrix = [](const auto& last) {
    Dict json{{"step", last.first}};
    json["matrix"] = json_matrix(last.second);
    return json;
  };
  Dict json{{"name", name},
            {"status", status},
            {"step", step_},
            {"epoch", epoch_},
            {"updated", updated_}};
  json["parameters"] = json_by_name(parameters_, plain_text);
  json["curves"] = json_by_name(curves_, std::mem_fn(&Curve::json));
  json["matrices"] = json_by_name(matrices_, matrix);
  json["texts"] = json_by_name(texts_, std::identity());
  return write_log_json(json);
}

}  // namespace firesteel::detail
