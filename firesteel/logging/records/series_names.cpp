#include "firesteel/logging/records/series_names.h"

#include <bit>
#include <functional>
#include <string_view>
#include <utility>

namespace firesteel::detail {
namespace {

template <class T>
int64_t hash_of_items(const T& items) {
  const std::string_view bytes(reinterpret_cast<const char*>(items.data()),
                               items.size() * sizeof(items[0]));
  return static_cast<int64_t>(std::hash<std::string_view>()(bytes));
}

int64_t hash_of(const LogEntry& entry) {
  if (const auto* number = std::get_if<double>(&entry.value))
    return std::bit_cast<int64_t>(*number);
  if (const auto* text = std::get_if<std::string>(&entry.value)) return hash_of_items(*text);
  if (const auto* image = std::get_if<LogImage>(&entry.value)) return hash_of_items(image->pixels);
  if (const auto* matrix = std::get_if<LogMatrix>(&entry.value))
    return hash_of_items(matrix->values);
  const auto& histogram = std::get<LogHistogram>(entry.value);
  return hash_of_items(histogram.counts) ^ std::bit_cast<int64_t>(histogram.sum);
}

}  // namespace

std::string SeriesNames::name_for(int64_t source, const std::string& name) {
  if (sources_.try_emplace(name, source).first->second == source) return name;
  return concat(source == kTrainer ? "trainer" : "evaluator", source > 1 ? concat('_', source) : "",
                '/', name);
}

void SeriesNames::tell_apart(LogRecord& record) {
  if (std::exchange(step_, record.step) != record.step) values_.clear();
  std::vector<LogEntry> kept;
  for (LogEntry& entry : record.entries) {
    std::set<int64_t>& values = values_[entry.name];
    if (!values.insert(hash_of(entry)).second) continue;
    if (values.size() > 1) entry.name += concat('#', values.size());
    kept.push_back(std::move(entry));
  }
  record.entries = std::move(kept);
}

Dict SeriesNames::state_dict() const {
  Dict sources;
  for (const auto& [name, source] : sources_) sources[name] = source;
  Dict values;
  for (const auto& [name, hashes] : values_)
    values[name] = std::vector(hashes.begin(), hashes.end());
  return {{"sources", std::move(sources)}, {"step", step_}, {"values", std::move(values)}};
}

void SeriesNames::load_state_dict(const Dict& state) {
  for (const auto& [name, source] : state.get<Dict>("sources"))
    sources_[name] = source.as<int64_t>(name);
  step_ = state.get<int64_t>("step");
  values_.clear();
  for (const auto& [name, hashes] : state.get<Dict>("values")) {
    for (const int64_t hash : hashes.as<std::vector<int64_t>>(name)) values_[name].insert(hash);
  }
}

}  // namespace firesteel::detail
