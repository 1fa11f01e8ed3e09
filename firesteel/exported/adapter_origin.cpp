#include "firesteel/exported/adapter_origin.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>

#include "firesteel/checkpoint/file/frozen_references.h"

namespace firesteel::detail {
namespace {

constexpr double kNearlyZero = 0.02;  // Rounding to bfloat16 leaves a fifth of this.

double length_of(const at::Tensor& tensor) { return tensor.norm().item<double>(); }

// Whether the product is far smaller than that of two unrelated matrices.
bool is_orthogonal(const at::Tensor& left, const at::Tensor& right) {
  constexpr int64_t kFewestToTellBy = 8;
  const double unrelated = length_of(left) * length_of(right) / std::sqrt(left.size(1));
  return left.size(0) * right.size(1) >= kFewestToTellBy &&
         length_of(left.mm(right)) < kNearlyZero * unrelated;
}

// PiSSA and CorDA move singular vectors out of the weight, and so leave a rest that is orthogonal
// to them. OLoRA's factors are the first columns of Q and the first rows of R.
bool is_taken_from(const at::Tensor& weight, const at::Tensor& a, const at::Tensor& b) {
  if (weight.size(0) != b.size(0) || weight.size(1) != a.size(1)) return false;
  if (is_orthogonal(b.t(), weight) || is_orthogonal(weight, a.t())) return true;
  const at::Tensor rows = b.t().mm(weight);
  const at::Tensor along = a * ((rows * a).sum() / a.square().sum());
  return at::allclose(b.t().mm(b), at::eye(b.size(1), b.options()), 0, kNearlyZero) &&
         length_of(rows - along) < kNearlyZero * (length_of(rows) + length_of(a));
}

bool rewrites_base(const Dict& tensors, const std::string& b_name, size_t layer_end) {
  const std::string layer = b_name.substr(0, layer_end);
  std::string a_name = b_name;
  a_name[layer_end + std::string_view(".lora_").size()] = 'A';
  std::vector<at::Tensor> parts;
  for (const std::string& name : {b_name, a_name, layer + ".base_layer.weight"}) {
    const at::Tensor part = tensors.contains(name) ? tensors.get<at::Tensor>(name) : at::Tensor();
    if (!part.defined() || part.dim() != 2 || !part.is_floating_point()) return false;
    parts.push_back(part.detach().to(at::kFloat));
    if (length_of(parts.back()) == 0) return false;
  }
  const at::Tensor& b = parts[0];
  const at::Tensor& a = parts[1];
  // Transformers' Conv1D keeps its weight transposed.
  return b.size(1) == a.size(0) &&
         (is_taken_from(parts[2], a, b) || is_taken_from(parts[2].t(), a, b));
}

}  // namespace

std::shared_ptr<const AdapterOrigin> adapter_origin_of(const Dict& tensors) {
  const auto is_lora = [](const Dict::Entry& entry) {
    return entry.first.find(".lora_B.") != std::string::npos ||
           entry.first.find(".lora_embedding_B.") != std::string::npos;
  };
  if (std::ranges::none_of(tensors, is_lora)) return nullptr;
  const auto origin = std::make_shared<AdapterOrigin>();
  int layers_to_try = 4;
  for (const auto& [name, value] : tensors) {
    const auto& tensor = value.as<at::Tensor>();
    origin->weights[name] = {content_key(tensor), tensor.scalar_type(), tensor.requires_grad()};
    const size_t layer_end = name.find(".lora_B.");
    if (layer_end != std::string::npos && layers_to_try-- > 0 &&
        rewrites_base(tensors, name, layer_end))
      origin->rewritten = name;
  }
  return origin;
}

}  // namespace firesteel::detail
