#include "firesteel/checkpoint/snapshot.h"

#include <ATen/ATen.h>
#include <sys/mman.h>

#include <limits>
#include <map>
#include <memory>

#include "firesteel/checkpoint/state_layout.h"
#include "firesteel/core/host_tensor.h"
#include "firesteel/core/step_boundary.h"

namespace firesteel::detail {
namespace {

template <class Change>
Value with_tensors_changed(const Value& value, const Change& change) {
  if (value.kind() == Value::Kind::tensor) return change(value.as<at::Tensor>());
  if (value.kind() == Value::Kind::dict) {
    Dict entries = value.as<Dict>();
    for (const auto& [name, item] : value.as<Dict>())
      entries[name] = with_tensors_changed(item, change);
    return entries;
  }
  if (value.kind() != Value::Kind::list) return value;
  Value::List items = value.as<Value::List>();
  for (Value& item : items) item = with_tensors_changed(item, change);
  return items;
}

// A buffer of `memory` for each tensor that one fits. The others are freed.
std::map<TensorIdentity, at::Tensor> reuse_memory(const Value& state,
                                                  std::vector<at::Tensor> memory) {
  std::multimap<std::pair<at::ScalarType, std::vector<int64_t>>, at::Tensor> unused;
  for (at::Tensor& buffer : memory) {
    if (buffer.use_count() > 1 || buffer.storage().use_count() > 1) continue;
    const std::pair form(buffer.scalar_type(), buffer.sizes().vec());
    unused.emplace(form, std::move(buffer));
  }
  std::map<TensorIdentity, at::Tensor> buffers;
  with_tensors_changed(state, [&](const at::Tensor& tensor) {
    const auto fit = unused.find({tensor.scalar_type(), tensor.sizes().vec()});
    if (fit != unused.end() && tensor.layout() == at::kStrided &&
        buffers.emplace(identity_of(tensor), fit->second).second) {
      unused.erase(fit);
    }
    return tensor;
  });
  return buffers;
}

// Most of a first copy's time goes into faulting in new memory, so a large one asks for huge pages.
at::Tensor copy_to_new_memory(const at::Tensor& tensor) {
  constexpr size_t kHugePage = size_t{1} << 21;
  if (tensor.nbytes() < 2 * kHugePage) return host_copy(tensor);
  const at::Tensor buffer = at::empty(tensor.sizes(), at::dtype(tensor.dtype()));
  void* start = buffer.mutable_data_ptr();
  size_t bytes = buffer.nbytes();
  std::align(kHugePage, kHugePage, start, bytes);
  madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  return buffer.copy_(tensor);
}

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

Dict host_snapshot(const Dict& state, std::vector<at::Tensor>& memory) {
  const c10::InferenceMode ordinary(false);
  const at::NoGradGuard no_grad;
  const Value whole = state;
  auto buffers = reuse_memory(whole, std::exchange(memory, {}));
  std::map<TensorIdentity, at::Tensor> copies;
  bool synced = false;
  const auto to_host = [&](const at::Tensor& tensor) {
    // Pending work then runs as one program, and not as one for each tensor that is read.
    if (tensor.is_xla() && !std::exchange(synced, true)) mark_step_boundary();
    const TensorIdentity identity = identity_of(tensor);
    at::Tensor& copy = copies[identity];
    if (copy.defined()) return copy;
    if (tensor.layout() != at::kStrided) {
      return copy = tensor.to(tensor.options().device(at::kCPU), false, /*copy=*/true);
    }
    const at::Tensor& buffer = buffers[identity];
    return copy = memory.emplace_back(buffer.defined() ? buffer.copy_(tensor)
                                                       : copy_to_new_memory(tensor));
  };
  return with_tensors_changed(whole, to_host).as<Dict>();
}

Dict host_snapshot(const Dict& state) {
  std::vector<at::Tensor> memory;
  return host_snapshot(state, memory);
}

std::optional<std::string> find_diverged(const Dict& state) {
  return diverged_below(state, Refuse::nothing);
}

}  // namespace firesteel::detail
