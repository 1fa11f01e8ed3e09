#include "firesteel/data/replay_buffer.h"

#include <ATen/ATen.h>

#include <algorithm>

#include "firesteel/core/error.h"
#include "firesteel/data/tensor_loader.h"

namespace firesteel {
namespace {

std::string item_form(const std::vector<at::Tensor>& rows) {
  std::string text;
  for (const at::Tensor& field : rows) {
    text +=
        detail::concat(text.empty() ? "" : ", ", field.scalar_type(), ' ', field.sizes().slice(1));
  }
  return text;
}

bool same_item_form(const at::Tensor& a, const at::Tensor& b) {
  return a.dtype() == b.dtype() && a.sizes().slice(1) == b.sizes().slice(1);
}

}  // namespace

ReplayBuffer::ReplayBuffer(int64_t capacity, std::optional<uint64_t> seed)
    : capacity_(capacity), seed_(seed ? *seed : detail::draw_seed()) {
  if (capacity < 1)
    detail::fail("ReplayBuffer", "expected a capacity of at least 1, got ", capacity);
}

// Actors often add under InferenceMode, whose tensors could not be written to outside it.
std::vector<at::Tensor> ReplayBuffer::allocate_like(const std::vector<at::Tensor>& rows) const {
  const c10::InferenceMode ordinary(false);
  std::vector<at::Tensor> fields;
  for (const at::Tensor& field : rows) {
    std::vector<int64_t> shape = field.sizes().vec();
    shape[0] = capacity_;
    fields.push_back(at::empty(shape, field.scalar_type()));
  }
  return fields;
}

void ReplayBuffer::add(const std::vector<at::Tensor>& item) {
  std::vector<at::Tensor> rows = item;
  for (at::Tensor& field : rows) {
    if (field.defined()) field = field.cpu().unsqueeze(0);
  }
  append("ReplayBuffer::add", rows);
}

void ReplayBuffer::add_batch(const std::vector<at::Tensor>& rows) {
  append("ReplayBuffer::add_batch", rows);
}

void ReplayBuffer::append(std::string_view where, const std::vector<at::Tensor>& rows) {
  const int64_t count = detail::common_length(where, rows);
  const at::NoGradGuard no_grad;
  std::vector<at::Tensor> host = rows;
  for (at::Tensor& field : host) field = field.cpu().to_dense();

  const std::scoped_lock lock(mutex_);
  if (fields_.empty()) fields_ = allocate_like(host);
  if (!std::ranges::equal(fields_, host, same_item_form)) {
    detail::fail(where, "expected items like the first, (", item_form(fields_), "), got (",
                 item_form(host), ')');
  }
  for (int64_t done = std::max<int64_t>(count - capacity_, 0); done < count;) {
    const int64_t slot = (added_ + done) % capacity_;
    const int64_t run = std::min(count - done, capacity_ - slot);
    for (size_t i = 0; i < host.size(); ++i) {
      fields_[i].narrow(0, slot, run).copy_(host[i].narrow(0, done, run));
    }
    done += run;
  }
  added_ += count;
}

std::vector<at::Tensor> ReplayBuffer::sample(int64_t count) {
  if (count < 1)
    detail::fail("ReplayBuffer::sample", "expected a count of at least 1, got ", count);
  const std::scoped_lock lock(mutex_);
  if (added_ == 0) detail::fail("ReplayBuffer::sample", "the buffer is empty; add an item first");
  Random random(seed_, {draws_++});
  std::vector<int64_t> rows(count);
  for (int64_t& row : rows) row = random.below(std::min(added_, capacity_));
  return detail::gather_rows(fields_, rows);
}

int64_t ReplayBuffer::size() const { return std::min(added(), capacity_); }

int64_t ReplayBuffer::added() const {
  const std::scoped_lock lock(mutex_);
  return added_;
}

Dict ReplayBuffer::state_dict() const {
  const std::scoped_lock lock(mutex_);
  std::vector<at::Tensor> items = fields_;
  for (at::Tensor& field : items) field = field.narrow(0, 0, std::min(added_, capacity_)).clone();
  return {{"capacity", capacity_},
          {"seed", seed_},
          {"added", added_},
          {"draws", draws_},
          {"items", items}};
}

void ReplayBuffer::load_state_dict(const Dict& state) {
  constexpr std::string_view where = "ReplayBuffer::load_state_dict";
  if (const auto capacity = state.get<int64_t>("capacity"); capacity != capacity_) {
    detail::fail(where, "the capacity was ", capacity, " in the saved run and is ", capacity_,
                 " here");
  }
  const auto seed = state.get<uint64_t>("seed");
  const auto added = state.get<int64_t>("added");
  const auto draws = state.get<int64_t>("draws");
  const auto items = state.get<std::vector<at::Tensor>>("items");
  const int64_t count = items.empty() ? 0 : detail::common_length(where, items);
  if (count != std::min(added, capacity_)) {
    detail::fail(where, "expected ", std::min(added, capacity_), " items, got ", count);
  }
  std::vector<at::Tensor> fields = allocate_like(items);
  for (size_t i = 0; i < items.size(); ++i) fields[i].narrow(0, 0, count).copy_(items[i].detach());

  const std::scoped_lock lock(mutex_);
  fields_ = std::move(fields);
  seed_ = seed;
  added_ = added;
  draws_ = draws;
}

}  // namespace firesteel
