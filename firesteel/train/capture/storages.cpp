#include "firesteel/train/capture/storages.h"

#include <c10/core/impl/COW.h>

#include <algorithm>

namespace firesteel::detail::capture {

Storages::~Storages() {
  for (auto& item : known_) unmark(item.second);
}

void Storages::give_up(std::string reason) {
  if (!obstacle.empty()) return;
  obstacle = std::move(reason);
  for (auto& item : known_) unmark(item.second);
}

bool Storages::is_outer(const at::Tensor& tensor) const {
  return known_.at(buffer_of(tensor)).kind == Kind::outer;
}

bool Storages::is_given(const at::Tensor& tensor) const {
  return known_.at(buffer_of(tensor)).kind != Kind::result;
}

Storages::Known& Storages::add(Kind kind, const at::Tensor& tensor) {
  const c10::Storage& real = tensor.storage();
  Known known{kind, real, new_stand_in(real.nbytes(), tensor.device())};
  return known_.emplace(buffer_of(tensor), std::move(known)).first->second;
}

void Storages::add_input(const at::Tensor& tensor) {
  add(Kind::input, tensor);
  tape_.inputs.push_back(stand_in(tensor));
  after_operator(tensor);
}

void Storages::add_result(const at::Tensor& tensor, bool has_values) {
  results_.emplace_back(&add(Kind::result, tensor))->has_values = has_values;
}

void Storages::unmark(Known& known) {
  if (!std::exchange(known.is_marked, false)) return;
  if (c10::impl::cow::is_cow_data_ptr(known.real.data_ptr())) {
    known.real.mutable_data();  // It has no other owner, so nothing is copied.
  } else {
    give_up("it reads or writes a tensor's memory on the host (with data_ptr or accessor)");
  }
}

void Storages::before_operator(const at::Tensor& argument) {
  if (!knows(argument)) {
    add(Kind::outer, argument).is_number = argument.dim() == 0 && argument.storage().resizable();
  }
  Known& known = known_.at(buffer_of(argument));
  unmark(known);
  if (known.kind == Kind::outer && !witnesses_.contains(argument.unsafeGetTensorImpl())) {
    witnesses_.emplace(argument.unsafeGetTensorImpl(),
                       Witness{decltype(Witness::tensor)(argument.getIntrusivePtr()),
                               buffer_of(argument), stand_in(argument)});
  }
}

void Storages::after_operator(const at::Tensor& tensor) {
  Known& known = known_.at(buffer_of(tensor));
  if (const size_t bytes = known.real.nbytes(); bytes != known.stand_in.nbytes()) {
    if (known.has_values) give_up("it makes a tensor that holds values larger, with resize_");
    known.stand_in.set_nbytes(bytes);
  }
  // A CUDA graph also holds the kernels that were given a pointer.
  if (obstacle.empty() && known.kind != Kind::outer && !known.is_marked && tensor.is_cpu() &&
      known.real.nbytes() > 0) {
    known.is_marked =
        c10::impl::cow::lazy_clone_storage(*known.real.unsafeGetStorageImpl()).defined();
  }
}

void Storages::note_change(const at::Tensor& tensor) {
  Known& known = known_.at(buffer_of(tensor));
  known.is_changed = known.has_values = true;
}

at::Tensor Storages::stand_in(const at::Tensor& tensor) const {
  if (!tensor.defined()) return tensor;
  // Such a tensor is a number of the C++ code, and takes part in type promotion as one.
  if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) return tensor;
  at::Tensor view = view_over(known_.at(buffer_of(tensor)).stand_in, tensor);
  if (tensor.requires_grad()) view.set_requires_grad(true);
  return view;
}

void Storages::sweep() {
  std::erase_if(results_, [&](Known* known) {
    if (known->real.use_count() > 1) return false;
    unmark(*known);
    known_.erase(known->real.unsafeGetStorageImpl());
    return true;
  });
}

void Storages::finish(at::TensorList outputs) {
  sweep();
  for (const at::Tensor& output : outputs) {
    if (output.defined()) before_operator(output);
    tape_.outputs.push_back(stand_in(output));
  }
  for (const Known* known : results_) {
    if (std::ranges::none_of(outputs, [&](const at::Tensor& output) {
          return output.defined() && output.storage().is_alias_of(known->real);
        })) {
      give_up("it keeps a tensor that it computed, as in a member of the model");
    }
  }
  for (auto& [id, known] : known_) {
    unmark(known);
    if (known.kind != Kind::outer) continue;
    if (known.real.use_count() == 1 && !known.is_number) {
      give_up("it uses a tensor that no operator of this thread made, as from_blob gives");
    }
    tape_.outers.push_back({known.real, known.stand_in, known.is_changed});
  }
  for (auto& [impl, witness] : witnesses_) {
    if (witness.tensor.expired()) continue;
    const bool is_output = std::ranges::any_of(outputs, [wanted = impl](const at::Tensor& output) {
      return output.unsafeGetTensorImpl() == wanted;
    });
    if (!is_output) tape_.witnesses.push_back(std::move(witness));
  }
}

}  // namespace firesteel::detail::capture
