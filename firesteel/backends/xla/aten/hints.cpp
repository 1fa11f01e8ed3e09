#include "firesteel/backends/xla/aten/hints.h"

#include <ATen/core/LegacyTypeDispatch.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <torch/library.h>

#include "firesteel/backends/xla/aten/storage.h"
#include "firesteel/backends/xla/runtime/replicas.h"

namespace firesteel::detail::xla {
namespace {

std::vector<at::Tensor> barrier_kernel(at::TensorList tensors) {
  const GraphLock lock(graph_mutex());
  Lazies values;
  std::vector<LazyType> types;
  for (const at::Tensor& tensor : tensors) {
    values.push_back(read(tensor));
    types.push_back(values.back().type());
  }
  std::vector<at::Tensor> copies;
  for (const Lazy& value : emit("stablehlo.optimization_barrier", values, std::move(types), {})) {
    copies.push_back(new_tensor(tensors[0].device().index(), value.dtype(), value.shape()));
    write(copies.back(), value);
  }
  return copies;
}

void split_rows_kernel(const at::Tensor& tensor, int64_t replicas) {
  const GraphLock lock(graph_mutex());
  write(tensor, split_rows(read(tensor), static_cast<int>(replicas)));
}

TORCH_LIBRARY_FRAGMENT(firesteel, library) {
  library.def("barrier(Tensor[] tensors) -> Tensor[]");
  library.def("split_rows_(Tensor(a!) self, int replicas) -> ()");
  library.impl("barrier", c10::DispatchKey::XLA, TORCH_FN(barrier_kernel));
  library.impl("split_rows_", c10::DispatchKey::XLA, TORCH_FN(split_rows_kernel));
}

template <class Kernel>
auto find_hint(const char* name) {
  return c10::Dispatcher::singleton().findSchemaOrThrow(name, "").typed<Kernel>();
}

}  // namespace

std::vector<at::Tensor> behind_barrier(at::TensorList tensors) {
  static const auto op = find_hint<decltype(barrier_kernel)>("firesteel::barrier");
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  return op.call(tensors);
}

void deal_out_rows(const at::Tensor& tensor, int64_t replicas) {
  static const auto op = find_hint<decltype(split_rows_kernel)>("firesteel::split_rows_");
  const at::AutoDispatchBelowADInplaceOrView below_autograd;
  op.call(tensor, replicas);
}

}  // namespace firesteel::detail::xla
