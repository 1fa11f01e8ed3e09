#include "firesteel/train/callable_state.h"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>

#include "firesteel/checkpoint/random_state.h"
#include "firesteel/checkpoint/snapshot.h"
#include "firesteel/core/tensors/map_tensors.h"
#include "firesteel/distributed/ranks.h"

namespace firesteel::detail {
namespace {

// A checkpoint gets none of the data: each tensor stands as its type and its shape.
at::Tensor form_of_tensor(const at::Tensor& tensor) {
  std::vector<int64_t> form{static_cast<int64_t>(tensor.scalar_type())};
  form.insert(form.end(), tensor.sizes().begin(), tensor.sizes().end());
  return at::tensor(form, at::kLong);
}

// Ones, since they are also a valid label, length and mask.
at::Tensor ones_of_form(const at::Tensor& form) {
  const at::Tensor host = form.cpu().contiguous();
  const at::IntArrayRef numbers(host.const_data_ptr<int64_t>(), host.numel());
  TORCH_CHECK(numbers.at(0) >= 0 && numbers[0] < static_cast<int64_t>(at::ScalarType::NumOptions),
              "unknown type");
  return at::ones(numbers.slice(1), static_cast<at::ScalarType>(numbers[0]));
}

}  // namespace

CallableState::Tensors CallableState::written_in(const TensorWatch& watch, at::TensorList batch) {
  const StorageSet of_batch = storages_of(batch);
  Tensors written;
  for (const TensorWatch::Use& use : watch.writes()) {
    if (!of_batch.contains(storage_id(use.tensor))) written.push_back(use.tensor);
  }
  return written;
}

bool CallableState::saw_frozen_norm(const TensorWatch& watch, at::TensorList known) {
  const StorageSet storages = storages_of(known);
  return std::ranges::any_of(watch.uses(), [&](const TensorWatch::Use& use) {
    return use.is_resting && !storages.contains(storage_id(use.tensor));
  });
}

CallableState::Tensors CallableState::dry_run(c10::function_ref<void()> forward,
                                              at::TensorList batch) {
  const Dict random = random_state_dict();
  TensorWatch watch(TensorWatch::keep_all);
  const auto take_back = c10::make_scope_exit([&] {
    watch.stop();
    watch.undo();
    load_random_state_dict(random);
  });
  const at::AutoGradMode with_grad(true);
  forward();
  return written_in(watch, batch);
}

void CallableState::learn(const EngineBase& engine, Tensors written, at::TensorList known,
                          c10::function_ref<Value()> batch) {
  seen_.merge(storages_of(known));
  if (std::ranges::all_of(
          written, [&](const at::Tensor& tensor) { return seen_.contains(storage_id(tensor)); }))
    return;
  StorageSet saved = storages_in(engine.state_dict());
  const Tensors earlier = tensors();
  for (const at::Tensor& tensor : earlier) saved.erase(storage_id(tensor));
  // One that is no longer written keeps a place, which only the saved run's own process can find.
  const StorageSet now = storages_of(written);
  std::ranges::copy_if(earlier, std::back_inserter(written),
                       [&](const at::Tensor& tensor) { return !now.contains(storage_id(tensor)); });
  written_ = std::move(written);
  own_.clear();
  for (size_t i = 0; i < written_.size(); ++i) {
    if (!saved.contains(storage_id(written_[i]))) own_.push_back(i);
  }
  seen_.merge(storages_of(written_));
  batch_ = map_tensors(batch(), form_of_tensor);
}

CallableState::Tensors CallableState::tensors() const {
  Tensors own;
  for (const size_t position : own_) own.push_back(written_[position]);
  return own;
}

Dict CallableState::state_dict() const {
  if (is_waiting() || own_.empty()) return waiting_;
  Value::List values;
  for (const at::Tensor& tensor : tensors())
    values.emplace_back(Dict{{"kind", "tensor"}, {"value", tensor.detach()}});
  return {{"tensors", std::move(values)},
          {"positions", own_},
          {"written", written_.size()},
          {"batch", batch_}};
}

bool CallableState::place(const Dict& state, Tensors written) {
  const auto positions = state.get<std::vector<size_t>>("positions");
  const auto values = state.get<std::vector<Dict>>("tensors");
  const auto fits = [&](size_t position, const Dict& saved) {
    return position < written.size() &&
           written[position].sizes() == saved.get<at::Tensor>("value").sizes();
  };
  if (written.size() != state.get<size_t>("written") ||
      !std::ranges::equal(positions, values, fits))
    return false;
  for (size_t i = 0; i < positions.size(); ++i)
    overwrite(written[positions[i]], values[i].get<at::Tensor>("value"));
  batch_ = host_snapshot({{"batch", state.at("batch")}}).at("batch");
  written_ = std::move(written);
  own_ = positions;
  seen_.merge(storages_of(written_));
  waiting_.clear();
  return true;
}

void CallableState::load_state_dict(const Dict& state) {
  waiting_.clear();
  if (state.empty() || place(state, written_)) return;
  waiting_ = host_snapshot(state);
  try {
    const distributed::LocalScope alone;
    place(state, dry_run([&] { rehearse_(map_tensors(state.at("batch"), ones_of_form)); }, {}));
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
                                     // The first real batch finds them instead.
  }
}

void CallableState::place_waiting(Tensors written) {
  const size_t count = written.size();
  if (place(Dict(waiting_), std::move(written))) return;
  fail("create_supervised_trainer", "the saved run's model and loss changed ",
       waiting_.at("written"), " tensors in a forward pass, and these change ", count,
       " or others, so the saved values have no place; give their modules the modes that they had, "
       "or name them with fs::track in a new run");
}

}  // namespace firesteel::detail
