#include "firesteel/graph/watch/tensor_watch.h"

#include <ATen/core/grad_mode.h>

#include <algorithm>
#include <array>

#include "firesteel/core/tensors/map_tensors.h"

namespace firesteel::detail {
namespace {

template <class Visit>
void for_each_with_storage(const c10::IValue& value, const Visit& visit) {
  if (value.isTensor()) {
    if (value.toTensor().defined() && value.toTensor().has_storage()) visit(value.toTensor());
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) for_each_with_storage(item, visit);
  }
}

bool replaces_values(const OperatorCall& call, size_t argument) {
  constexpr std::array<std::string_view, 6> kReplacing{"copy_",   "zero_",    "fill_",
                                                       "normal_", "uniform_", "random_"};
  return call.signature.arguments[argument] == "out" ||
         std::ranges::count(kReplacing, call.signature.name) > 0;
}

}  // namespace

StorageId storage_id(const at::Tensor& tensor) {
  if (!tensor.defined() || !tensor.has_storage()) return tensor.unsafeGetTensorImpl();
  return tensor.storage().unsafeGetStorageImpl();
}

StorageSet storages_of(at::TensorList tensors) {
  StorageSet storages;
  for (const at::Tensor& tensor : tensors) storages.insert(storage_id(tensor));
  return storages;
}

StorageSet storages_in(const Value& value) {
  StorageSet storages;
  map_tensors(value, [&](const at::Tensor& tensor) {
    storages.insert(storage_id(tensor));
    return tensor;
  });
  return storages;
}

void overwrite(const at::Tensor& target, const at::Tensor& source) {
  const at::NoGradGuard no_grad;
  const c10::InferenceMode inference(target.is_inference());
  target.variable_data().copy_(source.detach());
}

void TensorWatch::before(const OperatorCall& call) {
  if (!call.is_outermost) return;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    for_each_with_storage(call.arguments[i],
                          [&](const at::Tensor& tensor) { see(tensor, call, i); });
  }
}

void TensorWatch::see(const at::Tensor& tensor, const OperatorCall& call, size_t argument) {
  if (has_made(tensor) || tensor.unsafeGetTensorImpl()->is_wrapped_number()) return;
  const auto [position, is_new] = positions_.try_emplace(storage_id(tensor), uses_.size());
  if (is_new) uses_.push_back({tensor.is_view() ? at::Tensor(tensor._base()) : tensor});
  Use& use = uses_[position->second];
  if (tensor.requires_grad() && tensor.is_leaf() && !use.before.defined()) use.tensor = tensor;

  const bool is_statistic = call.is_statistic(argument);
  use.is_resting |= !is_statistic && call.signature.arguments[argument].starts_with("running_");
  if (!is_statistic && !call.signature.is_written[argument]) return;
  written_.insert(position->first);
  use.is_statistic |= is_statistic;
  use.is_overwritten |= is_new && replaces_values(call, argument);
  if (std::exchange(use.is_written, true) || !keep_ || !keep_(use.tensor)) return;
  const at::NoGradGuard no_grad;
  use.before = use.tensor.clone();
}

void TensorWatch::after(c10::ArrayRef<c10::IValue> results) {
  for (const c10::IValue& result : results) {
    for_each_with_storage(result, [&](const at::Tensor& tensor) {
      if (positions_.contains(storage_id(tensor))) return;
      made_.try_emplace(storage_id(tensor), tensor.storage().getWeakStorageImpl());
    });
  }
}

std::vector<TensorWatch::Use> TensorWatch::uses() const {
  std::vector<Use> alive;
  std::ranges::copy_if(uses_, std::back_inserter(alive), [](const Use& use) {
    return use.tensor.use_count() > 1 || use.tensor.storage().use_count() > 1;
  });
  return alive;
}

std::vector<TensorWatch::Use> TensorWatch::writes() const {
  std::vector<Use> written = uses();
  std::erase_if(written, [](const Use& use) { return !use.is_written; });
  return written;
}

bool TensorWatch::has_written(const at::Tensor& tensor) const {
  return written_.contains(storage_id(tensor));
}

void TensorWatch::undo() const {
  for (const Use& use : uses_) {
    if (use.before.defined() && use.before.sizes() == use.tensor.sizes())
      overwrite(use.tensor, use.before);
  }
}

void TensorWatch::release() {
  stop();
  uses_.clear();
  positions_.clear();
  written_.clear();
}

}  // namespace firesteel::detail
