#include "firesteel/core/tensors/host_tensor.h"

#include <ATen/core/grad_mode.h>
#include <ATen/ops/empty.h>

#include "firesteel/core/refusal.h"

namespace firesteel::detail {

at::Tensor host_tensor(at::IntArrayRef shape, at::ScalarType type) {
  return at::empty(shape, at::TensorOptions(type).device(at::kCPU));
}

at::Tensor host_copy(const at::Tensor& tensor) {
  const at::NoGradGuard no_grad;
  return host_tensor(tensor.sizes(), tensor.scalar_type()).copy_(tensor);
}

std::span<char> bytes_of(const at::Tensor& tensor) {
  return {static_cast<char*>(tensor.data_ptr()), tensor.nbytes()};
}

void normalize_bools(const at::Tensor& tensor) {
  if (tensor.scalar_type() != at::kBool) return;
  for (char& byte : bytes_of(tensor)) byte = byte == 0 ? 0 : 1;
}

int64_t checked_element_count(at::IntArrayRef shape, std::string_view name) {
  if (shape.size() > kMaxDimensions) {
    refuse(in_quotes(name), " has ", shape.size(), " dimensions; the limit is ", kMaxDimensions);
  }
  // Leaves room to count bits, and holds for an empty tensor's strides too.
  constexpr int64_t kMaxElements = int64_t{1} << 55;
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : shape) {
    if (size < 0 || size > kMaxElements / product) {
      refuse(in_quotes(name), " has the impossible shape ", shape);
    }
    empty |= size == 0;
    product *= std::max<int64_t>(size, 1);
  }
  return empty ? 0 : product;
}

TensorIdentity identity_of(const at::Tensor& tensor) {
  const bool has_address = (tensor.is_cpu() || tensor.is_cuda()) && tensor.numel() > 0 &&
                           tensor.layout() == at::kStrided && !tensor.is_conj() && !tensor.is_neg();
  if (!has_address) return {tensor.unsafeGetTensorImpl(), tensor.scalar_type(), {}, {}};
  return {tensor.const_data_ptr(), tensor.scalar_type(), tensor.sizes().vec(),
          tensor.strides().vec()};
}

}  // namespace firesteel::detail
