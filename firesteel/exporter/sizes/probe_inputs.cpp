#include "firesteel/exporter/sizes/probe_inputs.h"

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include "firesteel/core/error.h"

namespace firesteel::detail::exporting {
namespace {

// An example of one value, such as zeros, would hide a wrong graph.
at::Tensor with_values(const at::Tensor& like, ProbeValues values, const at::Generator& generator) {
  if (values == ProbeValues::zeros) return at::zeros_like(like);
  if (values == ProbeValues::ones) return at::ones_like(like);
  const bool is_kept =
      values == ProbeValues::nearby ? !like.is_floating_point() : values == ProbeValues::example;
  if (is_kept || like.numel() == 0 || like.is_complex()) return like;
  const at::Tensor uniform = at::rand(like.sizes(), generator, at::kFloat);
  const at::Tensor wide = like.dtype() == at::kFloat ? like : like.to(at::kDouble);
  const at::Tensor least = wide.min();
  const at::Tensor most = wide.max();
  at::Tensor made;
  if (!like.is_floating_point()) {
    const at::Tensor low = least.clamp_max(0);
    made = (low + uniform.to(wide) * (most.clamp_min(1) - low + 1)).floor();
  } else if (values == ProbeValues::random) {
    made = (2 * uniform - 1) * (1 + 2 * wide.nan_to_num(0, 0, 0).abs().max());
  } else {
    made = least.equal(most) ? uniform : wide * (1 - uniform / 2);
  }
  return made.to(like.scalar_type());
}

// As an EmbeddingBag takes them.
bool may_be_offsets(const at::Tensor& example) {
  return example.dim() == 1 && at::isIntegralType(example.scalar_type(), /*includeBool=*/false) &&
         example.equal(example.msort());
}

}  // namespace

AxisSizes InputSpace::example_sizes() const {
  AxisSizes sizes(axes.size());
  for (size_t i = 0; i < dims.size(); ++i) {
    for (size_t dim = 0; dim < dims[i].size(); ++dim) {
      if (const std::optional<size_t> axis = dims[i][dim]) sizes[*axis] = examples[i].sizes()[dim];
    }
  }
  return sizes;
}

bool InputSpace::allows(size_t axis, int64_t size) const {
  const auto& [min, max] = axes[axis].range;
  return size >= min && size <= max.value_or(size) && size % axes[axis].step == 0;
}

std::vector<int64_t> InputSpace::shape_of(size_t input, const AxisSizes& sizes) const {
  std::vector<int64_t> shape = examples[input].sizes().vec();
  for (size_t dim = 0; dim < shape.size(); ++dim) {
    if (const std::optional<size_t> axis = dims[input][dim]) shape[dim] = sizes[*axis];
  }
  return shape;
}

std::string InputSpace::describe(const AxisSizes& sizes) const {
  std::string text;
  for (size_t i = 0; i < axes.size(); ++i)
    text += concat(i == 0 ? "" : ", ", axes[i].name, " = ", sizes[i]);
  return axes.empty() ? "the examples' sizes" : text;
}

std::vector<at::Tensor> InputSpace::inputs(const AxisSizes& sizes, ProbeValues values) const {
  const at::Generator generator = at::detail::createCPUGenerator(/*seed_val=*/1);
  std::vector<at::Tensor> all;
  for (size_t i = 0; i < examples.size(); ++i) {
    at::Tensor tensor = examples[i].detach().cpu();
    const bool keeps_order = may_be_offsets(tensor);
    for (int64_t dim = 0; dim < tensor.dim(); ++dim) {
      const std::optional<size_t> axis = dims[i][dim];
      if (axis) tensor = tensor.index_select(dim, at::arange(sizes[*axis]) % tensor.size(dim));
    }
    if (keeps_order) tensor = tensor.msort();
    all.push_back(with_values(tensor, values, generator).contiguous().to(examples[i].device()));
  }
  return all;
}

}  // namespace firesteel::detail::exporting
