#include "firesteel/checkpoint/diverged.h"

#include <ATen/core/Tensor.h>

#include <cstring>
#include <limits>

#include "firesteel/checkpoint/file/state_layout.h"
#include "firesteel/core/tensors/host_tensor.h"

namespace firesteel::detail {
namespace {

enum class Refuse : uint8_t { nothing, nan, nan_and_infinity };

// Not an operator, which would start a team of threads beside those that train.
template <class Bits>
int64_t count_above(const at::Tensor& tensor, Bits infinity, Refuse refuse) {
  const at::Tensor host = tensor.is_cpu() && tensor.is_contiguous() ? tensor : host_copy(tensor);
  const auto bytes = bytes_of(host);
  const Bits largest = refuse == Refuse::nan ? infinity : infinity - 1;
  int64_t count = 0;
  for (size_t offset = 0; offset < bytes.size(); offset += sizeof(Bits)) {
    Bits bits = 0;
    std::memcpy(&bits, bytes.data() + offset, sizeof(Bits));
    count += (bits & std::numeric_limits<Bits>::max()) > largest ? 1 : 0;
  }
  return count;
}

int64_t count_refused(const at::Tensor& tensor, Refuse refuse) {
  if (tensor.is_sparse()) return count_refused(tensor._values(), refuse);
  if (refuse == Refuse::nothing || tensor.layout() != at::kStrided || tensor.is_meta()) return 0;
  switch (c10::toRealValueType(tensor.scalar_type())) {
    case at::kDouble:
      return count_above<int64_t>(tensor, 0x7ff0'0000'0000'0000, refuse);
    case at::kFloat:
      return count_above<int32_t>(tensor, 0x7f80'0000, refuse);
    case at::kBFloat16:
      return count_above<int16_t>(tensor, 0x7f80, refuse);
    case at::kHalf:
      return count_above<int16_t>(tensor, 0x7c00, refuse);
    default:
      return 0;
  }
}

// Metrics may be NaN and masks infinite in a healthy run, so only known places are checked.
Refuse rule_for(const Dict& parent, const std::string& name, Refuse inherited) {
  if (is_state_of("module", parent) || is_state_of("optimizer", parent) ||
      is_state_of("tensor", parent)) {
    return name == "parameters" ? Refuse::nan_and_infinity : Refuse::nan;
  }
  if (is_state_of("window", parent) && name == "gradients" && parent.at("scale").is_null())
    return Refuse::nan_and_infinity;
  return inherited;
}

// No step has changed the frozen ones.
Value trained_of(const Dict& state) {
  if (!is_state_of("module", state)) return state.at("parameters");
  Dict trained = state.get<Dict>("parameters");
  for (const std::string& name : state.get<std::vector<std::string>>("frozen")) {
    if (trained.contains(name) && count_refused(trained.get<at::Tensor>(name), Refuse::nan) == 0)
      trained.erase(name);
  }
  return trained;
}

void count_below(const Value& value, Refuse refuse, const std::string& place,
                 std::map<std::string, int64_t>& counts) {
  const NestingGuard guard;
  if (value.kind() == Value::Kind::tensor) {
    if (const int64_t count = count_refused(value.as<at::Tensor>(), refuse); count > 0)
      counts[place] += count;
  } else if (value.kind() == Value::Kind::list) {
    for (const Value& item : value.as<Value::List>()) count_below(item, refuse, place, counts);
  } else if (value.kind() == Value::Kind::dict) {
    for (const auto& [name, item] : value.as<Dict>()) {
      count_below(name == "parameters" ? trained_of(value.as<Dict>()) : item,
                  rule_for(value.as<Dict>(), name, refuse),
                  place.empty() ? name : std::string(place).append("/").append(name), counts);
    }
  }
}

}  // namespace

bool has_nan(const at::Tensor& tensor) { return count_refused(tensor, Refuse::nan) > 0; }

void DivergenceCheck::allow(const Dict& state) {
  allowed_.clear();
  count_below(state, Refuse::nothing, "", allowed_);
}

std::optional<std::string> DivergenceCheck::find(const Dict& state) const {
  std::map<std::string, int64_t> counts;
  count_below(state, Refuse::nothing, "", counts);
  for (const auto& [place, count] : counts) {
    if (!allowed_.contains(place) || count > allowed_.at(place)) return place;
  }
  return std::nullopt;
}

}  // namespace firesteel::detail
