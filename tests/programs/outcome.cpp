#include "tests/programs/outcome.h"

#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "firesteel/checkpoint/file/checkpoint_file.h"

namespace firesteel::testing {
namespace {

void add_row(Numbers& logs, const std::string& place, const std::string& name, double value) {
  if (name.find("time/") != std::string::npos || name.find("throughput/") != std::string::npos)
    return;
  std::string key = place + ' ' + name;
  while (logs.contains(key)) key += " again";
  logs.set(key, value);
}

void read_csv(Numbers& logs, const std::filesystem::path& path) {
  std::ifstream file(path);
  std::string line;
  std::getline(file, line);
  while (std::getline(file, line)) {
    std::istringstream row(line);
    std::string step, epoch, time, name, value;
    for (std::string* cell : {&step, &epoch, &time, &name, &value}) std::getline(row, *cell, ',');
    add_row(logs, c10::str(path.filename().string(), " step ", step, " epoch ", epoch), name,
            std::stod(value));
  }
}

void read_json_lines(Numbers& logs, const std::filesystem::path& path) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    const auto row = nlohmann::json::parse(line);
    if (!row.contains("scalars")) continue;
    for (const auto& [name, value] : row["scalars"].items()) {
      add_row(logs, c10::str(path.filename().string(), " step ", row["step"].dump()), name,
              value.is_number() ? value.get<double>() : std::stod(value.get<std::string>()));
    }
  }
}

void add_tensors(Numbers& files, const std::string& name, const Value& value) {
  if (value.kind() == Value::Kind::dict) {
    for (const auto& [key, item] : value.as<Dict>())
      add_tensors(files, c10::str(name, '/', key), item);
  } else if (value.kind() == Value::Kind::list) {
    int index = 0;
    for (const Value& item : value.as<Value::List>())
      add_tensors(files, c10::str(name, '/', index++), item);
  } else if (value.kind() == Value::Kind::tensor && value.as<at::Tensor>().defined()) {
    files.set(name, value.as<at::Tensor>());
  }
}

}  // namespace

void Numbers::set(const std::string& name, const at::Tensor& value) {
  (*this)[name] = value.detach().cpu().to(at::kDouble, /*non_blocking=*/false, /*copy=*/true);
}

void Numbers::set(const std::string& name, double value) {
  (*this)[name] = at::scalar_tensor(value, at::kDouble);
}

void Numbers::set(const std::string& name, const torch::nn::Module& module) {
  for (const auto& tensors : {module.named_parameters(), module.named_buffers()}) {
    for (const auto& item : tensors) set(name + '/' + item.key(), item.value());
  }
}

void Outcome::read(const std::filesystem::path& folder) {
  std::map<int64_t, std::filesystem::path> to_resume;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder)) {
    const std::filesystem::path& path = entry.path();
    const std::string name = path.lexically_relative(folder);
    if (name.find(".old") != std::string::npos) logs.set(name + " was set aside", 1);
    if (path.extension() == ".csv") read_csv(logs, path);
    if (path.extension() == ".jsonl") read_json_lines(logs, path);
    if (path.extension() != ".safetensors") continue;
    if (name.starts_with("resume")) {
      to_resume[inspect_checkpoint(path).info.get<int64_t>("iteration")] = path;
    } else {
      add_tensors(files, name, load_checkpoint(path));
    }
  }
  // The older ones tell where the run was stopped.
  if (!to_resume.empty()) {
    const std::filesystem::path& newest = to_resume.rbegin()->second;
    add_tensors(files, newest.lexically_relative(folder), load_checkpoint(newest));
  }
}

std::string differences(const Numbers& actual, const Numbers& expected, double rounding) {
  std::ostringstream lines;
  lines.precision(10);
  int left = 6;
  for (const auto& [name, wanted] : expected) {
    const auto found = actual.find(name);
    if (found == actual.end()) {
      if (left-- > 0) lines << "  " << name << " is missing\n";
    } else if (const at::Tensor& got = found->second; got.sizes() != wanted.sizes()) {
      if (left-- > 0) lines << "  " << name << " has the shape " << got.sizes() << '\n';
    } else if (!at::allclose(got, wanted, rounding, rounding, /*equal_nan=*/true) && left-- > 0) {
      const at::Tensor worst = (got - wanted).abs().flatten().argmax();
      lines << "  " << name << " has " << got.flatten()[worst].item<double>() << " for "
            << wanted.flatten()[worst].item<double>() << '\n';
    }
  }
  for (const auto& entry : actual) {
    if (!expected.contains(entry.first) && left-- > 0)
      lines << "  " << entry.first << " is extra\n";
  }
  return lines.str();
}

}  // namespace firesteel::testing
