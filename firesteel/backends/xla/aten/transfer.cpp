#include "firesteel/backends/xla/aten/transfer.h"

#include <ATen/ATen.h>
#include <ATen/MemoryOverlap.h>

#include "firesteel/backends/xla/aten/draft.h"
#include "firesteel/backends/xla/aten/step_ends.h"
#include "firesteel/backends/xla/lazy/constants.h"
#include "firesteel/backends/xla/lazy/shape.h"
#include "firesteel/backends/xla/lazy/xla_thread.h"
#include "firesteel/backends/xla/runtime/buffer.h"
#include "firesteel/backends/xla/runtime/counters.h"
#include "firesteel/backends/xla/runtime/faults.h"
#include "firesteel/backends/xla/runtime/replicas.h"
#include "firesteel/core/step_boundary.h"

namespace firesteel::detail::xla {
namespace {

// A view is cut out on the host, which needs no program, unless that would copy far too much.
bool is_small_part(const at::Tensor& tensor) {
  constexpr size_t kCheapBytes = 1 << 22;
  const size_t whole = tensor.storage().nbytes();
  return whole > kCheapBytes && tensor.nbytes() < whole / 4;
}

void warn_if_in_step(const at::Tensor& tensor) {
  if (ActivityScope::current() != ActivityScope::step) return;
  static std::once_flag once;
  std::call_once(once, [&] {
    const Lazy& value = cell_of(tensor).contents().value;
    const char* const source = value.defined() && !is_buffer(value) ? value.node()->source : "";
    warn("xla: the step reads a tensor of shape ", tensor.sizes(), *source != '\0' ? " from " : "",
         source, " (with item, cpu or the like). That cuts its graph in two and waits for the ",
         "device; keep the value a tensor, and read it in a handler");
  });
}

// Every host reads the whole batch, and uploads only its own rows of it.
void watch_shared_upload(const at::Tensor& dense, DeviceIndex device, int parts) {
  if (!spans_hosts(device, parts)) return;
  const GraphLock lock(graph_mutex());
  if (!shared_work().batch) return;
  Fingerprint digest;
  digest.add({static_cast<const char*>(dense.const_data_ptr()), dense.nbytes()});
  shared_work().batch->push_back(digest.low);
}

}  // namespace

c10::Storage storage_to_host(const at::Tensor& tensor) {
  refuse_in_draft("an operator in it reads a tensor of shape ", tensor.sizes(), " on the host");
  StorageContents contents;
  {
    const GraphLock lock(graph_mutex());
    warn_if_in_step(tensor);
    StorageCell& cell = cell_of(tensor);
    cell.gather_from_hosts();
    cell.compute();
    contents = cell.contents();
  }
  const size_t bytes = tensor.storage().nbytes();
  if (!contents.value.defined())
    return at::zeros({static_cast<int64_t>(bytes)}, at::kByte).storage();

  at::Tensor host = at::empty(contents.value.shape(), at::dtype(contents.value.dtype()));
  download(*contents.value.node(), host.mutable_data_ptr());
  ++counters().transfers_to_host;
  {
    const GraphLock lock(graph_mutex());
    throw_fault(tensor.device().index());
  }
  if (!contents.order.empty()) host = host.permute(contents.order).contiguous();
  if (host.nbytes() < bytes) {
    const at::Tensor grown = at::zeros({static_cast<int64_t>(bytes)}, at::kByte);
    std::memcpy(grown.mutable_data_ptr(), host.const_data_ptr(), host.nbytes());
    return grown.storage();
  }
  return host.storage();
}

at::Tensor to_host(const at::Tensor& tensor) {
  if (tensor.numel() == 0 || tensor._is_zerotensor()) {
    return at::zeros(tensor.sizes(), at::dtype(tensor.dtype()));
  }
  if (!is_small_part(tensor)) return view_like(tensor, storage_to_host(tensor));
  const at::Tensor part = new_tensor(tensor.device().index(), tensor.scalar_type(), tensor.sizes());
  xla::transfer(tensor, part);
  return view_like(part, storage_to_host(part));
}

Lazy upload(const at::Tensor& host, DeviceIndex device) {
  if (host.numel() == 0) return zeros(host.sizes(), host.scalar_type());
  const at::Tensor dense = host.resolve_conj().resolve_neg().contiguous();
  if (xla_thread().draft != nullptr) {
    if (dense.nbytes() > kMostHostBytes || dense.is_complex())
      refuse_in_draft("it copies a large or a complex tensor from the host");
    return table(dense.sizes(), dense.scalar_type(),
                 {static_cast<const std::byte*>(dense.const_data_ptr()), dense.nbytes()});
  }
  const int parts = xla_thread().upload_parts;
  watch_shared_upload(dense, device, parts);
  const bool in_parts = parts > 1 && dense.dim() > 0 && dense.size(0) % parts == 0;
  return upload({dense.scalar_type(), Shape(dense.sizes())}, dense.const_data_ptr(),
                {device, in_parts ? parts : 1, in_parts});
}

void transfer(const at::Tensor& from, const at::Tensor& to) {
  if (!to.is_xla()) {
    to.copy_(to_host(from));
    return;
  }
  if (from.sizes() != to.sizes()) static_cast<void>(from.expand(to.sizes()));  // For its error.
  at::assert_no_internal_overlap(to);
  const DeviceIndex device = to.device().index();
  Lazy uploaded;
  if (from.device() == to.device()) {
    at::assert_no_partial_overlap(to, from);
  } else {
    // Converted and, unless that makes it much larger, broadcast here, so that it needs no program.
    at::Tensor host = (from.is_xla() ? to_host(from) : from.cpu()).to(to.dtype());
    if (to.numel() <= 4 * host.numel()) host = host.expand(to.sizes());
    uploaded = upload(host, device);
  }
  const GraphLock lock(graph_mutex());
  PendingGraph& graph = PendingGraph::of(device);
  if (may_begin_step(graph)) end_step_before(graph, from);
  if (uploaded.defined()) graph.count_upload(bytes_of(uploaded.type()));
  xla_thread().source = "aten::copy_";
  write(to, broadcast_to(
                uploaded.defined() ? std::exchange(uploaded, {}) : read(from).to(to.scalar_type()),
                to.sizes()));
  graph.bound();
}

}  // namespace firesteel::detail::xla
