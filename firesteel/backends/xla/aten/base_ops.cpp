#include "firesteel/backends/xla/aten/base_ops.h"

#include <ATen/ATen.h>
#include <ATen/ExpandUtils.h>
#include <ATen/NativeFunctions.h>
#include <ATen/native/Resize.h>

#include "firesteel/backends/xla/aten/transfer.h"

namespace firesteel::detail::xla {
namespace {

using at::Tensor;
using std::optional;

Tensor checked_new(IntArrayRef sizes, optional<IntArrayRef> strides, optional<ScalarType> dtype,
                   optional<c10::Layout> layout, optional<c10::Device> device,
                   optional<bool> pin_memory) {
  TORCH_CHECK(layout.value_or(c10::kStrided) == c10::kStrided, "XLA tensors are strided");
  TORCH_CHECK(!pin_memory.value_or(false), "Only dense CPU tensors can be pinned");
  return new_tensor(checked_index(device), c10::dtype_or_default(dtype), sizes, strides);
}

Tensor empty(IntArrayRef sizes, optional<ScalarType> dtype, optional<c10::Layout> layout,
             optional<c10::Device> device, optional<bool> pin_memory,
             optional<c10::MemoryFormat> format) {
  Tensor tensor = checked_new(sizes, std::nullopt, dtype, layout, device, pin_memory);
  if (format && format != c10::MemoryFormat::Contiguous) {
    tensor.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  }
  return tensor;
}

Tensor empty_strided(IntArrayRef sizes, IntArrayRef strides, optional<ScalarType> dtype,
                     optional<c10::Layout> layout, optional<c10::Device> device,
                     optional<bool> pin_memory) {
  return checked_new(sizes, strides, dtype, layout, device, pin_memory);
}

// For a tensor with gaps or overlaps, LibTorch keeps the order of the strides on the CPU and not on
// XLA. That order decides whether a `reshape` of a clone is a view.
Tensor empty_like(const Tensor& self, optional<ScalarType> dtype, optional<c10::Layout> layout,
                  optional<c10::Device> device, optional<bool> pin_memory,
                  optional<c10::MemoryFormat> format) {
  Tensor like = at::native::empty_like(self, dtype, layout, device, pin_memory, format);
  if (format.value_or(c10::MemoryFormat::Preserve) == c10::MemoryFormat::Preserve &&
      like.layout() == c10::kStrided && !self.is_non_overlapping_and_dense()) {
    like.unsafeGetTensorImpl()->set_sizes_and_strides(
        self.sizes(), at::infer_dense_strides(self.sizes(), self.strides()));
  }
  return like;
}

// The same for `to`, where LibTorch would drop the order even of a tensor with no gaps.
Tensor to_copy(const Tensor& self, optional<ScalarType> dtype, optional<c10::Layout> layout,
               optional<c10::Device> device, optional<bool> pin_memory, bool non_blocking,
               optional<c10::MemoryFormat> format) {
  const c10::Device target = device.value_or(self.device());
  if (format.value_or(c10::MemoryFormat::Preserve) != c10::MemoryFormat::Preserve ||
      !target.is_xla() || self.layout() != c10::kStrided || self.is_quantized()) {
    return at::native::_to_copy(self, dtype, layout, device, pin_memory, non_blocking, format);
  }
  const Shape strides = self.is_non_overlapping_and_dense()
                            ? Shape(self.strides())
                            : Shape(at::infer_dense_strides(self.sizes(), self.strides()));
  Tensor copy = checked_new(self.sizes(), IntArrayRef(strides), dtype.value_or(self.scalar_type()),
                            layout, target, pin_memory);
  copy.copy_(self, non_blocking);
  return copy;
}

Tensor efficient_zeros(IntArrayRef sizes, optional<ScalarType> dtype, optional<c10::Layout> layout,
                       optional<c10::Device> device, optional<bool> pin_memory) {
  return checked_new(sizes, std::nullopt, dtype, layout, device, pin_memory);
}

const Tensor& resize(const Tensor& self, IntArrayRef sizes, optional<c10::MemoryFormat> format) {
  if (self.sizes() != sizes) set_geometry(self, sizes, std::nullopt, self.storage_offset());
  if (format) {
    TORCH_CHECK(format != c10::MemoryFormat::Preserve, "Unsupported memory format", *format);
    self.unsafeGetTensorImpl()->empty_tensor_restride(*format);
  }
  return self;  // NOLINT(bugprone-return-const-ref-from-parameter): the schema says so.
}

Tensor copy_from(const Tensor& from, const Tensor& to, bool /*non_blocking*/) {
  xla::transfer(from, to);
  return to;
}

Tensor copy_from_and_resize(const Tensor& from, const Tensor& to) {
  xla::transfer(from, to.resize_(from.sizes()));
  return to;
}

c10::Scalar local_scalar(const Tensor& self) {
  TORCH_CHECK(self.numel() > 0, "_local_scalar_dense: Empty tensor not supported");
  return at::_local_scalar_dense(to_host(self));
}

bool equal(const Tensor& a, const Tensor& b) {
  // As on CUDA. LibTorch's attention modules ask this in each call, and a read would cut the graph.
  if (a.is_same(b)) return true;
  return a.sizes() == b.sizes() && a.eq(b).all().item<bool>();
}

Tensor& set_storage(Tensor& self, c10::Storage storage, int64_t offset, IntArrayRef sizes,
                    IntArrayRef strides) {
  TORCH_CHECK(storage.device() == self.device(), "set_: expected a storage on ", self.device(),
              ", got one on ", storage.device());
  TORCH_CHECK(offset >= 0, "Tensor: invalid storage offset ", offset);
  self.unsafeGetTensorImpl()->set_storage_keep_dtype(std::move(storage));
  set_geometry(self, sizes, strides.empty() ? std::nullopt : optional(strides), offset);
  return self;
}

Tensor& set_empty(Tensor& self) {
  return set_storage(self, new_tensor(self.device().index(), self.scalar_type(), {0}).storage(), 0,
                     {0}, {});
}

// So that `module->to(device)` keeps each parameter's identity, and optimizers stay valid.
bool can_shallow_copy(const Tensor& self, const Tensor& from) {
  const auto is_plain = [](const Tensor& tensor) {
    return tensor.layout() == c10::kStrided && !tensor.is_quantized() && !tensor.is_nested() &&
           (tensor.is_xla() || tensor.is_cpu() || tensor.is_cuda());
  };
  return is_plain(self) && is_plain(from);
}

// Computes strides and nothing else, so the CPU's kernel serves.
void as_on_cpu(const c10::OperatorHandle& op, torch::jit::Stack* stack) {
  op.callBoxedForDispatchKey(c10::DispatchKey::CPU, *stack);
}

// A copy is what resolves these flags, and `transfer` heeds them.
TORCH_LIBRARY_IMPL(aten, Conjugate, library) {
  library.impl("_copy_from", torch::CppFunction::makeFallthrough());
}
TORCH_LIBRARY_IMPL(aten, Negative, library) {
  library.impl("_copy_from", torch::CppFunction::makeFallthrough());
}

TORCH_LIBRARY_IMPL(aten, AutogradXLA, library) {
  library.impl("_has_compatible_shallow_copy_type", TORCH_FN(can_shallow_copy));
}

}  // namespace

std::vector<std::string> register_base_operators(torch::Library& library) {
  std::vector<std::string> names;
  const auto add = [&](const char* name, auto kernel) {
    library.impl(name, std::move(kernel));
    names.push_back(concat("aten::", name));
  };
  add("empty.memory_format", TORCH_FN(empty));
  add("empty_strided", TORCH_FN(empty_strided));
  add("empty_like", TORCH_FN(empty_like));
  add("_to_copy", TORCH_FN(to_copy));
  add("_efficientzerotensor", TORCH_FN(efficient_zeros));
  add("resize_", TORCH_FN(resize));
  add("_copy_from", TORCH_FN(copy_from));
  add("_copy_from_and_resize", TORCH_FN(copy_from_and_resize));
  add("_local_scalar_dense", TORCH_FN(local_scalar));
  add("equal", TORCH_FN(equal));
  add("set_", TORCH_FN(set_empty));
  add("set_.source_Storage_storage_offset", TORCH_FN(set_storage));
  add("_has_compatible_shallow_copy_type", TORCH_FN(can_shallow_copy));
  add("as_strided", TORCH_FN(at::native::as_strided_tensorimpl));
  add("view", TORCH_FN(at::native::view));
  add("_reshape_alias", TORCH_FN(at::native::_reshape_alias));
  for (const char* name : {"unfold", "view_as_real", "view_as_complex", "is_set_to",
                           "set_.source_Storage", "set_.source_Tensor"}) {
    add(name, torch::CppFunction::makeFromBoxedFunction<as_on_cpu>());
  }
  return names;
}

}  // namespace firesteel::detail::xla
