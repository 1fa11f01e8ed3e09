#include "firesteel/checkpoint/snapshot.h"

#include <ATen/ATen.h>

#include <limits>
#include <map>

#include "firesteel/checkpoint/state_layout.h"
#include "firesteel/core/host_tensor.h"
#include "firesteel/core/step_boundary.h"

namespace firesteel::detail {
namespace {

class HostCopier {
 public:
  Dict dict(const Dict& entries) {
    Dict copy;
    for (const auto& [name, item] : entries) copy[name] = value(item);
    return copy;
  }

 private:
  Value value(const Value& item) {
    if (item.kind() == Value::Kind::dict) return dict(item.as<Dict>());
    if (item.kind() == Value::Kind::tensor) return tensor(item.as<at::Tensor>());
    if (item.kind() != Value::Kind::list) return item;
    Value::List copy;
    for (const Value& element : item.as<Value::List>()) copy.push_back(value(element));
    return copy;
  }

  at::Tensor tensor(const at::Tensor& item) {
    // Pending work then runs as one program, and not as one for each tensor that is read.
    if (item.is_xla() && !std::exchange(synced_, true)) mark_step_boundary();
    at::Tensor& copy = copies_[identity_of(item)];
    if (copy.defined()) return copy;
    copy = item.layout() == at::kStrided
               ? host_copy(item)
               : item.detach().to(item.options().device(at::kCPU), false, /*copy=*/true);
    return copy;
  }

  std::map<TensorIdentity, at::Tensor> copies_;
  bool synced_ = false;
};

enum class Refuse : uint8_t { nothing, nan, nan_and_infinity };

// Not an operator, which would start a team of threads beside those that train.
template <class Bits>
bool has_bits_above(const at::Tensor& tensor, Bits infinity, Refuse refuse) {
  const at::Tensor host = tensor.is_cpu() && tensor.is_contiguous() ? tensor : host_copy(tensor);
  const auto bytes = bytes_of(host);
  Bits largest = 0;
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, bytes.data() + offset, sizeof(Bits));
    largest = std::max<Bits>(largest, bits & std::numeric_limits<Bits>::max());
  }
  return largest > infinity || (largest == infinity && refuse == Refuse::nan_and_infinity);
}

bool is_diverged(const at::Tensor& tensor, Refuse refuse) {
  if (tensor.is_sparse()) return is_diverged(tensor._values(), refuse);
  if (refuse == Refuse::nothing || tensor.layout() != at::kStrided) return false;
  switch (c10::toRealValueType(tensor.scalar_type())) {
    case at::kDouble:
      return has_bits_above<int64_t>(tensor, 0x7ff0'0000'0000'0000, refuse);
    case at::kFloat:
      return has_bits_above<int32_t>(tensor, 0x7f80'0000, refuse);
    case at::kBFloat16:
      return has_bits_above<int16_t>(tensor, 0x7f80, refuse);
    case at::kHalf:
      return has_bits_above<int16_t>(tensor, 0x7c00, refuse);
    default:
      return false;
  }
}

// Metrics may be NaN and masks infinite in a healthy run, so only known places are checked.
Refuse rule_for(const Dict& parent, const std::string& name, Refuse inherited) {
  if (is_state_of("module", parent) || is_state_of("optimizer", parent) ||
      is_state_of("tensor", parent)) {
    return name == "parameters" ? Refuse::nan_and_infinity : Refuse::nan;
  }
  return name == "accumulator" && !parent.contains("scaler") ? Refuse::nan_and_infinity : inherited;
}

std::optional<std::string> diverged_below(const Value& value, Refuse refuse) {
  if (value.kind() == Value::Kind::tensor && is_diverged(value.as<at::Tensor>(), refuse)) return "";
  if (value.kind() == Value::Kind::list) {
    for (const Value& item : value.as<Value::List>()) {
      if (auto place = diverged_below(item, refuse)) return place;
    }
  } else if (value.kind() == Value::Kind::dict) {
    for (const auto& [name, item] : value.as<Dict>()) {
      if (const auto place = diverged_below(item, rule_for(value.as<Dict>(), name, refuse))) {
        return place->empty() ? name : name + '/' + *place;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

Dict host_snapshot(const Dict& state) { return HostCopier().dict(state); }

std::optional<std::string> find_diverged(const Dict& state) {
  return diverged_below(state, Refuse::nothing);
}

}  // namespace firesteel::detail
