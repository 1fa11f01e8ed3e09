// A metric's state as a whole: saving, merging, and bringing it to the host.

#include <algorithm>
#include <array>

#include "firesteel/metrics/common.h"
#include "firesteel/metrics/node.h"

namespace firesteel {
namespace {

// In the order of MetricState::MergeRule.
constexpr std::array<const char*, 8> kKindNames{"sum",     "maximum", "minimum", "rows",
                                                "moments", "mean",    "fixed",   "rejected"};

at::Tensor host_copy(const at::Tensor& tensor) {
  return tensor.is_cpu() ? tensor.clone(at::MemoryFormat::Contiguous) : tensor.cpu().contiguous();
}

}  // namespace

Dict MetricState::state_dict() const {
  Value::List saved;
  for (const StateEntry& item : entries_) {
    saved.emplace_back(
        Dict{{"name", item.name},
             {"kind", kKindNames.at(static_cast<size_t>(item.kind))},
             {"parts", item.kind == MergeRule::rows ? std::vector{at(item.name)} : item.parts},
             {"number", item.number}});
  }
  return {{"entries", std::move(saved)}};
}

void MetricState::load_state_dict(const Dict& state) {
  std::vector<StateEntry> loaded;
  for (const Value& value : state.get<Value::List>("entries")) {
    const Dict& saved = value.as<Dict>("an entry");
    const std::string& kind_name = saved.get<std::string>("kind");
    const auto position = std::ranges::find(kKindNames, kind_name) - kKindNames.begin();
    if (position == std::ssize(kKindNames)) detail::expected("a known kind, got '", kind_name, "'");
    StateEntry item{saved.get<std::string>("name"), static_cast<MergeRule>(position),
                    saved.get<std::vector<at::Tensor>>("parts"), saved.get<int64_t>("number")};
    const size_t parts = item.kind == MergeRule::moments ? 3
                         : item.kind == MergeRule::fixed ? 0
                                                         : 1;
    if (item.parts.size() != parts || !std::ranges::all_of(item.parts, &at::Tensor::defined)) {
      detail::expected(parts, " tensors in '", item.name, "', got ", saved.at("parts"));
    }
    for (at::Tensor& part : item.parts) part = host_copy(part);
    loaded.push_back(std::move(item));
  }
  entries_ = std::move(loaded);
}

namespace detail {

MetricState MetricStateAccess::snapshot(const MetricState& state) {
  MetricState copy = state;
  for (auto& item : copy.entries_) {
    if (item.kind == MetricState::MergeRule::rows) item.parts = {state.at(item.name)};
    for (at::Tensor& part : item.parts) part = host_copy(part);
  }
  return copy;
}

void MetricStateAccess::merge(MetricState& into, const MetricState& from) {
  using MergeRule = MetricState::MergeRule;
  for (const auto& item : from.entries_) {
    auto* held = into.find(item.name, item.kind);
    if (held == nullptr) {
      into.entries_.push_back(item);
    } else if (item.kind == MergeRule::rows) {
      into.append(item.name, from.at(item.name));
    } else if (item.kind == MergeRule::moments) {
      into.combine(item.name, from.moments(item.name));
    } else if (item.kind == MergeRule::fixed) {
      into.fix(item.name, item.number);
    } else if (item.kind == MergeRule::mean) {
      const at::Tensor total =
          held->parts.front() * held->number + item.parts.front() * item.number;
      held->number += item.number;
      held->parts.front() = total / held->number;
    } else {
      into.combine(item.name, item.kind, item.parts.front());
    }
  }
}

void MetricStateAccess::take_out(MetricState& state, const MetricState& prior) {
  using MergeRule = MetricState::MergeRule;
  for (const auto& item : prior.entries_) {
    auto* held = state.find(item.name, item.kind);
    if (held == nullptr) continue;
    if (item.kind == MergeRule::sum) {
      state.combine(item.name, item.kind, -item.parts.front());
    } else if (item.kind == MergeRule::rows) {
      held->parts = {state.at(item.name).slice(0, prior.at(item.name).size(0))};
    }
  }
}

void MetricStateAccess::report_rejected(const MetricState& state) {
  for (const auto& item : state.entries_) {
    if (item.kind != MetricState::MergeRule::rejected) continue;
    if (const auto count = item.parts.front().item<int64_t>(); count > 0) {
      expected(item.name, ", got ", count, count == 1 ? " other value" : " other values");
    }
  }
}

at::Tensor MetricStateAccess::any_rejected(const MetricState& state) {
  at::Tensor total;
  for (const auto& item : state.entries_) {
    if (item.kind != MetricState::MergeRule::rejected) continue;
    total = total.defined() ? total + item.parts.front() : item.parts.front();
  }
  return total.defined() ? total > 0 : total;
}

bool MetricStateAccess::belongs_on_host(const MetricState& state) {
  bool on_host = true;
  for (const auto& item : state.entries_) {
    if (item.kind == MetricState::MergeRule::rows) return true;
    on_host = on_host && std::ranges::all_of(item.parts, &at::Tensor::is_cpu);
  }
  return on_host;
}

void MetricStateAccess::require_rows_as_before(const MetricState& state, std::string_view name,
                                               const at::Tensor& rows) {
  if (!state.contains(name) || state.entry(name).kind != MetricState::MergeRule::rows) return;
  const auto before = state.entry(name).parts.front().sizes().slice(1);
  if (before != rows.sizes().slice(1)) {
    expected("each sample of '", name, "' to keep its shape ", before, ", got ",
             rows.sizes().slice(1));
  }
}

}  // namespace detail
}  // namespace firesteel
