#include "firesteel/logging/values.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cstdlib>

#include "firesteel/core/error.h"
#include "firesteel/devices/device.h"

namespace firesteel::detail {

bool logging_is_on() {
  const char* rank = std::getenv("RANK");
  return rank == nullptr || std::string_view(rank) == "0";
}

std::string join_names(std::string_view prefix, std::string_view name) {
  std::string joined(prefix);
  if (!prefix.empty() && !name.empty()) joined += '/';
  return joined.append(name);
}

void flatten(const std::string& name, const Value& value, Dict& flat) {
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

bool is_selected(std::string_view name, const std::vector<std::string>& wanted) {
  return std::ranges::any_of(wanted, [&](const std::string& stem) {
    return name.starts_with(stem) && (name.size() == stem.size() || name[stem.size()] == '/');
  });
}

void fetch_to_host(const std::vector<Value*>& values) {
  std::vector<c10::Device> queued;
  for (Value* value : values) {
    if (value->kind() != Value::Kind::tensor) continue;
    at::Tensor tensor = value->as<at::Tensor>();
    if (tensor.requires_grad()) tensor = tensor.detach();
    const bool queue = tensor.is_cuda();
    if (queue && std::ranges::find(queued, tensor.device()) == queued.end()) {
      queued.push_back(tensor.device());
    }
    *value = tensor.to(tensor.options().device(at::kCPU), /*non_blocking=*/queue, /*copy=*/true);
  }
  for (const c10::Device device : queued) wait(device);
}

}  // namespace firesteel::detail
