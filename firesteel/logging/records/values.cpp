#include "firesteel/logging/records/values.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <chrono>

#include "firesteel/core/error.h"
#include "firesteel/devices/backend.h"
#include "firesteel/devices/device.h"
#include "firesteel/distributed/process_role.h"
#include "firesteel/engine/access.h"
#include "firesteel/engine/metric_names.h"
#include "firesteel/logging/records/output.h"

namespace firesteel::detail {

bool logging_is_on() { return process_role().keeps_records; }

double seconds_since_1970() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return double(std::chrono::duration_cast<std::chrono::milliseconds>(now).count()) / 1000;
}

std::string join_names(std::string_view prefix, std::string_view name) {
  std::string joined(prefix);
  if (!prefix.empty() && !name.empty()) joined += '/';
  return joined.append(name);
}

void flatten(const std::string& name, const Value& value, Dict& flat) {
  const NestingGuard guard;
  if (value.kind() == Value::Kind::dict) {
    for (const auto& [key, item] : value.as<Dict>()) flatten(join_names(name, key), item, flat);
  } else if (value.kind() == Value::Kind::list) {
    size_t index = 0;
    for (const Value& item : value.as<Value::List>()) {
      flatten(join_names(name, std::to_string(index++)), item, flat);
    }
  } else if (!value.is_null()) {
    flat[name] = value;
  }
}

Dict select_values(const Dict& output, const Dict& metrics,
                   const std::vector<std::string>& wanted) {
  Dict all;
  flatten("", output, all);
  flatten("", metrics, all);
  if (wanted.empty()) return all;
  Dict selected;
  for (const std::string& stem : wanted) {
    for (const auto& [name, value] : all) {
      if (name == stem || name.starts_with(stem + '/')) selected[name] = value;
    }
  }
  return selected;
}

std::optional<Goal> goal_of_logged(const EngineBase& engine, std::string_view name,
                                   const Value& value) {
  const auto is_same = [&](const Value& own) {
    if (own.kind() != value.kind()) return false;
    if (own.kind() == Value::Kind::tensor)
      return own.as<at::Tensor>().is_same(value.as<at::Tensor>());
    return own.is_number() && own.as<double>() == value.as<double>();
  };
  while (true) {
    if (const Value* own = engine.state().metrics.find(name); own != nullptr && is_same(*own))
      return part_of<MetricNames>(engine)->goal_of(std::string(name));
    const size_t slash = name.find('/');
    if (slash == std::string_view::npos) return std::nullopt;
    name.remove_prefix(slash + 1);
  }
}

void fetch_to_host(const std::vector<Value*>& values) {
  // One launch computes all that is still deferred.
  for (const Value* value : values) {
    if (value->kind() == Value::Kind::tensor) sync(value->as<at::Tensor>().device());
  }
  std::vector<c10::Device> queued;
  for (Value* value : values) {
    if (value->kind() != Value::Kind::tensor) continue;
    at::Tensor tensor = value->as<at::Tensor>();
    if (tensor.requires_grad()) tensor = tensor.detach();
    const bool queue = backend_of(tensor.device()).has_streams();
    if (queue && std::ranges::find(queued, tensor.device()) == queued.end()) {
      queued.push_back(tensor.device());
    }
    *value = tensor.to(tensor.options().device(at::kCPU), /*non_blocking=*/queue, /*copy=*/true);
  }
  for (const c10::Device device : queued) wait(device);
}

}  // namespace firesteel::detail
