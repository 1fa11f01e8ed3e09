#include "firesteel/checkpoint/snapshot.h"

#include <ATen/ATen.h>
#include <sys/mman.h>

#include <limits>
#include <map>
#include <memory>
#include <set>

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

using BufferForm = std::pair<at::ScalarType, std::vector<int64_t>>;

BufferForm buffer_form(const at::Tensor& tensor) {
  return {tensor.scalar_type(), tensor.sizes().vec()};
}

// For each tensor, a buffer that fits it, or an undefined one.
std::vector<at::Tensor> match_buffers(const std::vector<at::Tensor>& tensors,
                                      const std::vector<at::Tensor>& buffers) {
  std::multimap<BufferForm, at::Tensor> unused;
  for (const at::Tensor& buffer : buffers) unused.emplace(buffer_form(buffer), buffer);
  std::vector<at::Tensor> matches;
  for (const at::Tensor& tensor : tensors) {
    const auto fit = unused.find(buffer_form(tensor));
    matches.push_back(fit == unused.end() ? at::Tensor() : unused.extract(fit).mapped());
  }
  return matches;
}

// Huge pages make for fewer faults.
at::Tensor new_buffer(const at::Tensor& like) {
  constexpr size_t kHugePage = size_t{1} << 21;
  const c10::InferenceMode ordinary(false);
  at::Tensor buffer = host_tensor(like.sizes(), like.scalar_type());
  if (size_t bytes = buffer.nbytes(); bytes >= 2 * kHugePage) {
    void* start = buffer.mutable_data_ptr();
    std::align(kHugePage, kHugePage, start, bytes);
    madvise(start, bytes / kHugePage * kHugePage, MADV_HUGEPAGE);
  }
  return buffer;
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

void SnapshotMemory::prepare(const std::vector<at::Tensor>& tensors) {
  constexpr size_t kPage = 4096;
  constexpr size_t kWorthAThread = size_t{1} << 18;
  const std::vector<at::Tensor> matches = match_buffers(tensors, buffers_);
  std::vector<std::span<char>> untouched;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const at::Tensor& tensor = tensors[i];
    if (matches[i].defined() || tensor.layout() != at::kStrided ||
        tensor.nbytes() < kWorthAThread) {
      continue;
    }
    untouched.push_back(bytes_of(buffers_.emplace_back(new_buffer(tensor))));
  }
  if (untouched.empty()) return;
  touching_ = std::async(std::launch::async, [this, untouched, earlier = std::move(touching_)] {
    if (earlier.valid()) earlier.wait();
    for (const std::span<char> bytes : untouched) {
      for (size_t i = 0; i < bytes.size() && !stop_; i += kPage) bytes[i] = 0;
    }
  });
}

std::vector<at::Tensor> SnapshotMemory::buffers_for(const std::vector<at::Tensor>& tensors) {
  stop_touching();
  std::erase_if(buffers_, [](const at::Tensor& buffer) {
    return buffer.use_count() > 1 || buffer.storage().use_count() > 1;
  });
  std::vector<at::Tensor> buffers = match_buffers(tensors, std::exchange(buffers_, {}));
  for (size_t i = 0; i < tensors.size(); ++i) {
    if (!buffers[i].defined()) buffers[i] = new_buffer(tensors[i]);
  }
  return buffers_ = std::move(buffers);
}

void SnapshotMemory::stop_touching() {
  if (!touching_.valid()) return;
  stop_ = true;
  std::exchange(touching_, {}).wait();
  stop_ = false;
}

std::vector<at::Tensor> distinct_tensors(const Dict& state) {
  std::vector<at::Tensor> tensors;
  std::set<TensorIdentity> seen;
  with_tensors_changed(state, [&](const at::Tensor& tensor) {
    if (tensor.layout() == at::kStrided && seen.insert(identity_of(tensor)).second) {
      tensors.push_back(tensor);
    }
    return tensor;
  });
  return tensors;
}

Dict host_snapshot(const Dict& state, SnapshotMemory& memory) {
  const c10::InferenceMode ordinary(false);
  const at::NoGradGuard no_grad;
  const std::vector<at::Tensor> tensors = distinct_tensors(state);
  const std::vector<at::Tensor> buffers = memory.buffers_for(tensors);
  std::map<TensorIdentity, at::Tensor> copies;
  // Pending work then runs as one program, and not as one for each tensor that is read.
  if (std::ranges::any_of(tensors, &at::Tensor::is_xla)) mark_step_boundary();
  for (size_t i = 0; i < tensors.size(); ++i) {
    copies[identity_of(tensors[i])] = buffers[i].copy_(tensors[i]);
  }
  const auto copy_of = [&](const at::Tensor& tensor) {
    at::Tensor& copy = copies[identity_of(tensor)];
    if (!copy.defined()) copy = tensor.to(tensor.options().device(at::kCPU), false, /*copy=*/true);
    return copy;
  };
  return with_tensors_changed(state, copy_of).as<Dict>();
}

Dict host_snapshot(const Dict& state) {
  SnapshotMemory memory;
  return host_snapshot(state, memory);
}

std::optional<std::string> find_diverged(const Dict& state) {
  return diverged_below(state, Refuse::nothing);
}

}  // namespace firesteel::detail
