#include "firesteel/checkpoint/modules/tensor_load.h"

#include <ATen/ATen.h>

#include <map>
#include <set>

#include "firesteel/checkpoint/modules/narrowing.h"
#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/core/tensors/same_value.h"
#include "firesteel/devices/backend.h"
#include "firesteel/io/input_file.h"

namespace firesteel::detail {
namespace {

std::string form_of(const Value& value) {
  if (value.kind() != Value::Kind::tensor) return "no tensor";
  const auto& tensor = value.as<at::Tensor>();
  return concat(tensor.is_meta() ? "meta " : "", tensor.layout() == at::kStrided ? "" : "sparse ",
                tensor.scalar_type(), ' ', tensor.sizes());
}

bool converts(at::ScalarType from, at::ScalarType to) {
  const auto packed = [](at::ScalarType type) {
    return type == at::kFloat4_e2m1fn_x2 || c10::isQIntType(type) || c10::isBitsType(type);
  };
  if (packed(from) || packed(to)) return false;
  // Masks are saved as bools by some versions of a model and as bytes by others.
  return c10::canCast(from, to) || (from == at::kByte && to == at::kBool);
}

bool fits(const at::Tensor& target, const Value& value, TensorLoad::Types types) {
  if (value.kind() != Value::Kind::tensor) return false;
  const auto& source = value.as<at::Tensor>();
  // PyTorch takes one number for a scalar, since it had no scalars before 0.4.
  const bool old_scalar = types == TensorLoad::Types::convertible && target.dim() == 0 &&
                          source.dim() == 1 && source.numel() == 1;
  return !source.is_meta() && (source.sizes() == target.sizes() || old_scalar) &&
         source.layout() == target.layout() &&
         (source.scalar_type() == target.scalar_type() ||
          (types == TensorLoad::Types::convertible &&
           converts(source.scalar_type(), target.scalar_type())));
}

const void* storage_of(const at::Tensor& tensor) {
  return tensor.has_storage() ? tensor.storage().unsafeGetStorageImpl() : nullptr;
}

// An expanded tensor has one element in many places, and cannot be written whole.
void copy_into(at::Tensor target, at::Tensor source) {
  for (int64_t dim = 0; target.layout() == at::kStrided && dim < target.dim(); ++dim) {
    if (target.size(dim) > 1 && target.stride(dim) == 0) {
      target = target.narrow(dim, 0, 1);
      source = source.narrow(dim, 0, 1);
    }
  }
  target.copy_(source.dim() > target.dim() ? source[0] : source);
}

void require_in_range(const std::string& name, const at::Tensor& source, at::ScalarType type) {
  if (!backend_of(source.device()).holds_values()) return;
  if (const std::optional<double> number = number_out_of_range(source, type)) {
    fail("load_state_dict", in_quotes(name), " has the value ", *number, ", which the module's ",
         type, " cannot hold; keep that tensor in a wider type, such as ", source.scalar_type());
  }
}

}  // namespace

TensorLoad::TensorLoad(const Dict& targets, const Dict& state, Types types) {
  std::map<TensorIdentity, size_t> planned;
  for (const auto& [name, value] : state) {
    if (!targets.contains(name)) {
      report_.unexpected.push_back(name);
      continue;
    }
    const auto& target = targets.get<at::Tensor>(name);
    if (!fits(target, value, types)) {
      report_.misshapen.push_back({name, form_of(target), form_of(value)});
      continue;
    }
    const auto& source = value.as<at::Tensor>();
    const auto [tie, first] = planned.emplace(identity_of(target), copies_.size());
    if (first) {
      require_in_range(name, source, target.scalar_type());
      copies_.push_back({name, target, source});
    } else if (const PendingCopy& other = copies_[tie->second];
               !same_values(other.source, source)) {
      fail("load_state_dict", in_quotes(other.name), " and ", in_quotes(name),
           " are tied in the module, and differ in the state; leave one of them out");
    }
  }
  for (const auto& [name, target] : targets) {
    if (types == Types::convertible && is_batch_count(name)) continue;
    if (!state.contains(name) && !planned.contains(identity_of(target.as<at::Tensor>()))) {
      report_.missing.push_back(name);
    }
  }
  fills_nothing_ = copies_.empty();
  detach_sources();
}

// A source that is a view of some target would be overwritten before it is read.
void TensorLoad::detach_sources() {
  const at::NoGradGuard no_grad;
  std::erase_if(copies_, [](const PendingCopy& copy) {
    return identity_of(copy.target) == identity_of(copy.source);
  });
  std::set<const void*> written;
  for (const PendingCopy& copy : copies_) written.insert(storage_of(copy.target));
  for (PendingCopy& copy : copies_) {
    if (written.contains(storage_of(copy.source))) copy.source = copy.source.clone();
  }
}

void TensorLoad::apply() const {
  const at::NoGradGuard no_grad;
  for (const PendingCopy& copy : copies_) copy_into(copy.target, copy.source);
}

Dict detached(const Dict& tensors) {
  std::map<const void*, at::Tensor> done;
  Dict result;
  for (const auto& [name, value] : tensors) {
    const auto& tensor = value.as<at::Tensor>();
    at::Tensor& plain = done[tensor.unsafeGetTensorImpl()];
    if (!plain.defined()) plain = tensor.requires_grad() ? tensor.detach() : tensor;
    result[name] = plain;
  }
  return result;
}

}  // namespace firesteel::detail
