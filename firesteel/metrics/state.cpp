#include "firesteel/metrics/state.h"

#include <algorithm>
#include <limits>

#include "firesteel/metrics/common.h"
#include "firesteel/metrics/node.h"

namespace firesteel {
namespace {

using detail::expected;

// Made on the host, so that a deferred device records the same graph for the first batch as for
// the later ones.
at::Tensor uploaded_like(const at::Tensor& like, const at::Scalar& fill) {
  return at::full(like.sizes(), fill, like.scalar_type()).to(like.device(), /*non_blocking=*/true);
}

void require_shape_as_before(std::string_view name, at::IntArrayRef before, at::IntArrayRef now) {
  if (before != now) expected("'", name, "' to keep its shape ", before, ", got ", now);
}

at::Tensor scatter_of(const at::Tensor& centered) {
  // Narrow rows need no float64 matrix product, which a TPU has to emulate.
  if (centered.size(1) <= 2) return (centered.unsqueeze(2) * centered.unsqueeze(1)).sum(0);
  return centered.t().mm(centered);
}

}  // namespace

MetricState::StateEntry* MetricState::find(std::string_view name, MergeRule kind) {
  const auto found = std::ranges::find(entries_, name, &StateEntry::name);
  if (found == entries_.end()) return nullptr;
  if (found->kind != kind) expected("'", name, "' to be written in one way only");
  return &*found;
}

const MetricState::StateEntry& MetricState::entry(std::string_view name) const {
  const auto found = std::ranges::find(entries_, name, &StateEntry::name);
  if (found == entries_.end()) expected("the state to hold '", name, "', which no update wrote");
  return *found;
}

void MetricState::combine(std::string_view name, MergeRule kind, const at::Tensor& value) {
  const bool real = value.is_floating_point();
  const at::Tensor wide = value.detach().to(real ? at::kDouble : at::kLong);
  StateEntry* found = find(name, kind);
  if (found == nullptr) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    using Limits = std::numeric_limits<int64_t>;
    at::Scalar start = 0;
    if (kind == MergeRule::maximum)
      start = real ? at::Scalar(-kInfinity) : at::Scalar(Limits::min());
    if (kind == MergeRule::minimum)
      start = real ? at::Scalar(kInfinity) : at::Scalar(Limits::max());
    found =
        &entries_.emplace_back(StateEntry{std::string(name), kind, {uploaded_like(wide, start)}});
  }
  at::Tensor& held = found->parts.front();
  require_shape_as_before(name, held.sizes(), wide.sizes());
  const auto device = wide.is_cpu() ? held.device() : wide.device();
  const at::Tensor before = held.to(device);
  const at::Tensor now = wide.to(device);
  held = kind == MergeRule::maximum   ? at::maximum(before, now)
         : kind == MergeRule::minimum ? at::minimum(before, now)
                                      : before + now;
}

void MetricState::add(std::string_view name, const at::Tensor& amount) {
  combine(name, MergeRule::sum, amount);
}

void MetricState::add(std::string_view name, double amount) {
  add(name, detail::host_scalar(amount));
}

void MetricState::add_integer(std::string_view name, int64_t amount) {
  if (const StateEntry* found = find(name, MergeRule::sum)) {
    const at::Tensor& held = found->parts.front();
    if (held.is_cpu() && held.dim() == 0 && held.scalar_type() == at::kLong) {
      *held.mutable_data_ptr<int64_t>() += amount;
      return;
    }
  }
  add(name, at::scalar_tensor(amount, at::kLong));
}

void MetricState::tally(std::string_view name, const at::Tensor& indices, int64_t bins) {
  if (indices.scalar_type() != at::kLong || bins < 1) {
    expected("int64 indices and at least one bin, got ", indices.scalar_type(), " and ", bins);
  }
  if (indices.is_cpu()) {
    if (!contains(name)) add(name, at::zeros({bins}, at::kLong));
    const at::Tensor& held = find(name, MergeRule::sum)->parts.front();
    require_shape_as_before(name, held.sizes(), {bins});
    if (held.is_cpu()) {
      const at::Tensor dense = indices.contiguous();
      auto* counts = held.mutable_data_ptr<int64_t>();
      for (const int64_t index : c10::ArrayRef(dense.const_data_ptr<int64_t>(), dense.numel())) {
        if (index >= 0 && index < bins) ++counts[index];
      }
      return;
    }
  }
  const at::Tensor flat = indices.flatten();
  const at::Tensor bin = flat.clamp(0, bins - 1);
  add(name, at::zeros({bins}, flat.options()).scatter_add(0, bin, (bin == flat).to(at::kLong)));
}

void MetricState::maximum(std::string_view name, const at::Tensor& value) {
  combine(name, MergeRule::maximum, value);
}

void MetricState::minimum(std::string_view name, const at::Tensor& value) {
  combine(name, MergeRule::minimum, value);
}

void MetricState::append(std::string_view name, const at::Tensor& rows) {
  at::Tensor copy = (rows.dim() == 0 ? rows.unsqueeze(0) : rows).detach().clone();
  if (StateEntry* found = find(name, MergeRule::rows)) {
    detail::MetricStateAccess::require_rows_as_before(*this, name, copy);
    found->parts.push_back(std::move(copy));
  } else {
    entries_.push_back({std::string(name), MergeRule::rows, {std::move(copy)}});
  }
}

void MetricState::observe(std::string_view name, const at::Tensor& rows, const at::Tensor& keep) {
  if (rows.dim() != 2) expected("rows of shape [n, d], got ", rows.sizes());
  const at::Tensor wide = rows.detach().to(at::kDouble);
  const auto kept = [&](const at::Tensor& values) {
    return keep.defined() ? detail::zero_unless(keep.unsqueeze(1), values) : values;
  };
  const at::Tensor count =
      keep.defined() ? keep.sum().to(at::kDouble) : at::full({}, rows.size(0), wide.options());
  const at::Tensor rough = kept(wide).sum(0) / count.clamp_min(1);
  // The second pass takes out the first one's rounding, so that a constant has no scatter at all.
  const at::Tensor error = kept(wide - rough).sum(0) / count.clamp_min(1);
  const at::Tensor mean = rough + detail::zero_unless(error.isfinite(), error);
  combine(name, {count, mean, scatter_of(kept(wide - mean))});
}

// The pairwise update of Chan, Golub and LeVeque, which never subtracts large sums.
void MetricState::combine(std::string_view name, const Moments& batch) {
  StateEntry* found = find(name, MergeRule::moments);
  if (found == nullptr) {
    found = &entries_.emplace_back(
        StateEntry{std::string(name),
                   MergeRule::moments,
                   {uploaded_like(batch.count, 0), uploaded_like(batch.mean, 0),
                    uploaded_like(batch.scatter, 0)}});
  }
  require_shape_as_before(name, found->parts[1].sizes(), batch.mean.sizes());
  const auto device = batch.mean.device();
  const Moments old{found->parts[0].to(device), found->parts[1].to(device),
                    found->parts[2].to(device)};
  const at::Tensor count = old.count + batch.count;
  const at::Tensor share = batch.count / count.clamp_min(1);
  const at::Tensor shift = batch.mean - old.mean;
  const at::Tensor between = shift.unsqueeze(1) * shift.unsqueeze(0) * (old.count * share);
  found->parts = {count, old.mean + shift * share, old.scatter + batch.scatter + between};
}

void MetricState::set(std::string_view name, const at::Tensor& value) {
  at::Tensor kept = value.requires_grad() ? value.detach() : value;
  if (StateEntry* found = find(name, MergeRule::mean)) {
    found->parts.front() = std::move(kept);
    found->number = 1;
  } else {
    entries_.push_back({std::string(name), MergeRule::mean, {std::move(kept)}, 1});
  }
}

void MetricState::set_sum(std::string_view name, const at::Tensor& value) {
  at::Tensor wide = value.detach().to(value.is_floating_point() ? at::kDouble : at::kLong,
                                      /*non_blocking=*/false, /*copy=*/true);
  if (StateEntry* found = find(name, MergeRule::sum)) {
    found->parts.front() = std::move(wide);
  } else {
    entries_.push_back({std::string(name), MergeRule::sum, {std::move(wide)}});
  }
}

void MetricState::fix(std::string_view name, int64_t value) {
  const StateEntry* found = find(name, MergeRule::fixed);
  if (found == nullptr) {
    entries_.push_back({std::string(name), MergeRule::fixed, {}, value});
  } else if (found->number != value) {
    expected(name, " to stay ", found->number, ", got ", value);
  }
}

void MetricState::reject(const at::Tensor& bad, std::string_view wanted) {
  combine(wanted, MergeRule::rejected, bad.sum(at::kLong));
}

bool MetricState::contains(std::string_view name) const {
  return std::ranges::find(entries_, name, &StateEntry::name) != entries_.end();
}

at::Tensor MetricState::at(std::string_view name) const {
  const StateEntry& found = entry(name);
  if (found.kind == MergeRule::moments || found.kind == MergeRule::fixed) {
    expected("'", name, "' to be read with moments or fixed, not at");
  }
  if (found.parts.size() == 1) return found.parts.front();
  std::vector<at::Tensor> parts;
  parts.reserve(found.parts.size());
  for (const at::Tensor& part : found.parts) parts.push_back(part.cpu());
  return at::cat(parts);
}

Moments MetricState::moments(std::string_view name) const {
  const StateEntry& found = entry(name);
  if (found.kind != MergeRule::moments) expected("'", name, "' to be written by observe");
  return {found.parts[0], found.parts[1], found.parts[2]};
}

int64_t MetricState::fixed(std::string_view name) const {
  const StateEntry& found = entry(name);
  if (found.kind != MergeRule::fixed) expected("'", name, "' to be written by fix");
  return found.number;
}

}  // namespace firesteel
