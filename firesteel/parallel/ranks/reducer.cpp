#include "firesteel/parallel/ranks/reducer.h"

#include <ATen/ATen.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <ranges>

#include "firesteel/core/error.h"
#include "firesteel/core/step_boundary.h"
#include "firesteel/devices/device.h"
#include "firesteel/distributed/collectives.h"
#include "firesteel/distributed/step_context.h"
#include "firesteel/distributed/world.h"
#include "firesteel/parallel/ranks/gradient_hooks.h"
#include "firesteel/parallel/ranks/sync_batch_norm.h"

namespace firesteel::detail {
namespace {

constexpr std::string_view kReduction = "the reduction of gradients";
// The first is small, so that the network has work early in the backward pass.
constexpr size_t kFirstBucketBytes = size_t{1} << 20;
constexpr size_t kBucketBytes = size_t{25} << 20;

Channel& world_channel() { return *World::get().channel(); }

// A gradient times a count would overflow in half precision.
at::ScalarType carried_type(at::ScalarType type) {
  return c10::isReducedFloatingType(type) ? at::kFloat : type;
}

Channel::Transfer start_sum(const at::Tensor& flat) {
  return world_channel().start_all_reduce(flat.is_complex() ? at::view_as_real(flat) : flat,
                                          c10d::ReduceOp::SUM, kReduction);
}

void scale_into(at::Tensor& target, const at::Tensor& source, double factor) {
  if (target.device() == source.device() && target.dtype() == source.dtype()) {
    at::mul_out(target, source, at::native::wrapped_scalar_tensor(factor));
  } else if (carried_type(source.scalar_type()) != source.scalar_type() || !source.is_cpu()) {
    target.copy_(source.to(target.options()) * factor);
  } else {
    target.copy_(source * factor);
  }
}

}  // namespace

bool GradientReducer::fits(at::TensorList parameters) const {
  auto slot = slots_.begin();
  for (const at::Tensor& parameter : parameters | std::views::reverse) {
    if (!parameter.requires_grad()) continue;
    if (slot == slots_.end() || !slot->parameter.is(parameter) ||
        slot->device != parameter.device() || slot->type != parameter.scalar_type() ||
        slot->view.sizes() != parameter.sizes()) {
      return false;
    }
    ++slot;
  }
  return slot == slots_.end() && summary_.defined();
}

// The layout depends on the parameters alone, never on the order in which their gradients came. It
// decides the order of the additions, and so a resumed run gets the same bits.
void GradientReducer::arrange(at::TensorList parameters) {
  if (fits(parameters)) return;
  slots_.clear();
  slot_of_.clear();
  buckets_.clear();
  listening_.reset();
  std::vector<at::Tensor> trained;
  std::vector<size_t> bytes;
  for (const at::Tensor& parameter : parameters | std::views::reverse) {
    if (!parameter.requires_grad()) continue;
    size_t index = 0;
    for (; index < buckets_.size(); ++index) {
      const Slot& other = slots_[buckets_[index].slots[0]];
      if (other.device == parameter.device() &&
          carried_type(other.type) == carried_type(parameter.scalar_type()) &&
          bytes[index] < (index == 0 ? kFirstBucketBytes : kBucketBytes)) {
        break;
      }
    }
    buckets_.resize(std::max(buckets_.size(), index + 1));
    bytes.resize(buckets_.size());
    buckets_[index].slots.push_back(slots_.size());
    bytes[index] += parameter.nbytes();
    slot_of_.emplace(parameter.unsafeGetTensorImpl(), slots_.size());
    slots_.push_back({WeakTensor(parameter), parameter.device(), parameter.scalar_type(), index});
    trained.push_back(parameter);
  }
  world_channel().agree(concat(kReduction, " of ", outline_of(trained)));

  const int64_t summary_size = 1 + std::ssize(slots_) + std::ssize(buckets_);
  const Slot* last = buckets_.empty() ? nullptr : &slots_[buckets_.back().slots[0]];
  summary_is_apart_ = last == nullptr || !Channel::carrier_of(last->device).is_cpu() ||
                      !c10::isFloatingType(last->type);
  for (Bucket& bucket : buckets_) {
    allocate(bucket, &bucket == &buckets_.back() && !summary_is_apart_ ? summary_size : 0);
  }
  summary_ = summary_is_apart_ ? at::empty({summary_size}, at::kDouble)
                               : buckets_.back().flat.slice(0, -summary_size);
  reset();
}

void GradientReducer::allocate(Bucket& bucket, int64_t extra) {
  int64_t size = extra;
  for (const size_t index : bucket.slots) size += slots_[index].parameter.lock().numel();
  const Slot& first = slots_[bucket.slots[0]];
  bucket.flat = at::zeros(
      {size}, at::device(Channel::carrier_of(first.device)).dtype(carried_type(first.type)));
  int64_t offset = 0;
  for (const size_t index : bucket.slots) {
    const at::Tensor parameter = slots_[index].parameter.lock();
    slots_[index].view =
        parameter.is_non_overlapping_and_dense()
            ? bucket.flat.as_strided(parameter.sizes(), parameter.strides(), offset)
            : bucket.flat.narrow(0, offset, parameter.numel()).view(parameter.sizes());
    offset += parameter.numel();
  }
}

void GradientReducer::listen() {
  if (listening_) return;
  listening_ = std::make_shared<bool>();
  for (size_t index = 0; index < slots_.size(); ++index) {
    on_gradient(slots_[index].parameter.lock(), [this, index, alive = std::weak_ptr(listening_)] {
      if (!alive.expired()) ready(index);
      return !alive.expired();
    });
  }
}

void GradientReducer::reset() {
  early_unit_ = 0;
  sent_ = 0;
  for (Slot& slot : slots_) slot.ready = slot.used = false;
  for (Bucket& bucket : buckets_) {
    bucket.unready = bucket.slots.size();
    bucket.stale = false;
    bucket.transfer = {};
  }
}

void GradientReducer::begin(at::TensorList parameters, double unit) {
  if (sent_ > 0) fail(kReduction, "an earlier backward pass failed with gradients on their way");
  arrange(parameters);
  reset();
  // Reading a deferred device would cut its graph, and batch norm needs the channel itself.
  const bool overlaps = buckets_.size() > 1 && !backward_talks_to_ranks() &&
                        std::ranges::none_of(slots_, &c10::Device::is_xla, &Slot::device);
  early_unit_ = overlaps ? unit : 0;
}

void GradientReducer::backward(at::TensorList parameters, double unit, bool last,
                               c10::function_ref<void()> pass) {
  arrange(parameters);
  if (last) begin(parameters, unit);
  if (early_unit_ > 0) listen();
  const ContextScope reduced(&StepContext::is_reduced, true);
  const ContextScope in_units(&StepContext::gradient_unit, unit);
  const auto leave = c10::make_scope_exit([this] { early_unit_ = 0; });
  pass();
}

void GradientReducer::ready(const at::Tensor& parameter) {
  const auto found = slot_of_.find(parameter.unsafeGetTensorImpl());
  if (found != slot_of_.end()) ready(found->second);
}

// Buckets leave in their order, which is the same on every rank. The last waits for `finish`.
void GradientReducer::ready(size_t slot) {
  const std::scoped_lock lock(mutex_);
  if (early_unit_ == 0) return;
  const size_t index = slots_[slot].bucket;
  if (index < sent_) buckets_[index].stale = true;
  if (!std::exchange(slots_[slot].ready, true)) --buckets_[index].unready;
  while (sent_ + 1 < buckets_.size() && buckets_[sent_].unready == 0) {
    send(buckets_[sent_++], early_unit_);
  }
}

void GradientReducer::fill(Bucket& bucket, double unit) {
  const at::NoGradGuard no_grad;
  for (const size_t index : bucket.slots) {
    Slot& slot = slots_[index];
    const at::Tensor parameter = slot.parameter.lock();
    slot.used = unit > 0 && parameter.defined() && parameter.grad().defined();
    if (!slot.used) {
      slot.view.zero_();
    } else if (const at::Tensor& gradient = parameter.grad(); gradient.is_sparse()) {
      scale_into(slot.view, gradient.to_dense(), unit);
    } else {
      scale_into(slot.view, gradient, unit);
    }
  }
}

void GradientReducer::send(Bucket& bucket, double unit) {
  fill(bucket, unit);
  bucket.transfer = start_sum(bucket.flat);
}

void GradientReducer::fill_summary(double count) {
  std::vector<double> numbers{count};
  for (const Slot& slot : slots_) numbers.push_back(slot.used ? 1 : 0);
  for (const Bucket& bucket : buckets_) numbers.push_back(bucket.stale ? 1 : 0);
  summary_.copy_(at::from_blob(numbers.data(), {std::ssize(numbers)}, at::kDouble));
}

double GradientReducer::finish(at::TensorList parameters, double unit, double count) {
  const at::NoGradGuard no_grad;
  const ActivityScope by_design(ActivityScope::other);
  if (sent_ == 0) arrange(parameters);
  early_unit_ = 0;
  if (!slots_.empty()) sync(slots_[0].device);
  while (sent_ + 1 < buckets_.size()) send(buckets_[sent_++], unit);
  if (!buckets_.empty()) fill(buckets_.back(), unit);
  fill_summary(count);
  if (!buckets_.empty()) buckets_.back().transfer = start_sum(buckets_.back().flat);
  Channel& channel = world_channel();
  if (summary_is_apart_) channel.wait(start_sum(summary_));
  for (const Bucket& bucket : buckets_) channel.wait(bucket.transfer);

  const at::Tensor summary = summary_.to(at::kDouble);
  const auto* numbers = summary.const_data_ptr<double>();
  const double total = numbers[0];
  for (size_t i = 0; i < buckets_.size(); ++i) {
    if (numbers[1 + slots_.size() + i] == 0) continue;
    send(buckets_[i], unit);
    channel.wait(buckets_[i].transfer);
  }
  for (size_t i = 0; i < slots_.size(); ++i) {
    slots_[i].used = numbers[1 + i] > 0 && total > 0;
    hand_back(slots_[i], total);
  }
  reset();
  return total;
}

void GradientReducer::hand_back(const Slot& slot, double total) {
  const at::Tensor parameter = slot.parameter.lock();
  if (!parameter.defined()) return;
  at::Tensor& gradient = parameter.mutable_grad();
  if (!slot.used) return gradient.reset();
  if (!gradient.defined() || gradient.is_sparse()) gradient = at::empty_like(parameter);
  scale_into(gradient, slot.view, 1 / total);
}

}  // namespace firesteel::detail
