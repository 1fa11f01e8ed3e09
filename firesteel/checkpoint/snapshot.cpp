#include "firesteel/checkpoint/snapshot.h"

#include <ATen/ATen.h>
#include <sys/mman.h>

#include <map>
#include <memory>
#include <set>

#include "firesteel/core/step_boundary.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/devices/backend.h"

namespace firesteel::detail {
namespace {

template <class Change>
Value with_tensors_changed(const Value& value, const Change& change) {
  const NestingGuard guard;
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
  touching_.future() =
      std::async(std::launch::async, [this, untouched, earlier = std::move(touching_.future())] {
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
  if (!touching_.future().valid()) return;
  stop_ = true;
  std::exchange(touching_.future(), {}).wait();
  stop_ = false;
}

std::vector<at::Tensor> distinct_tensors(const Dict& state) {
  std::vector<at::Tensor> tensors;
  std::set<TensorIdentity> seen;
  with_tensors_changed(state, [&](const at::Tensor& tensor) {
    if (tensor.layout() == at::kStrided && !tensor.is_meta() &&
        seen.insert(identity_of(tensor)).second) {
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
  const auto is_lazy = [](const at::Tensor& one) { return backend_of(one.device()).is_lazy(); };
  if (std::ranges::any_of(tensors, is_lazy)) mark_step_boundary();
  for (size_t i = 0; i < tensors.size(); ++i) {
    copies[identity_of(tensors[i])] = buffers[i].copy_(tensors[i]);
  }
  const auto copy_of = [&](const at::Tensor& tensor) {
    if (tensor.is_meta()) return tensor;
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

}  // namespace firesteel::detail
