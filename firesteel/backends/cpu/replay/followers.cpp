// Finds the calls that a kernel can do on its way out, such as the bias and the ReLU after a
// product.

#include <algorithm>
#include <ranges>

#include "firesteel/backends/cpu/replay/lowering.h"

namespace firesteel::detail::cpu {
namespace {

bool has_same_elements(const at::Tensor& a, const at::Tensor& b) {
  return is_plain_float(a) && a.is_alias_of(b) && a.storage_offset() == b.storage_offset() &&
         a.numel() == b.numel() && a.is_non_overlapping_and_dense();
}

}  // namespace

bool Lowering::is_absorbed(const BufferUse& use) const {
  const size_t index = use.call - calls_.data();
  return index < absorbed_.size() && absorbed_[index];
}

bool Lowering::is_touched_before(const Call& call, const at::Tensor& tensor,
                                 bool only_writes) const {
  for (const BufferUse& use : later_uses(tensor)) {
    if (use.call >= &call) break;
    if (!is_absorbed(use) && (use.writes || !only_writes)) return true;
  }
  return false;
}

// The follower's work moves up to the current call, past the calls between the two.
std::optional<Follower> Lowering::follower(const at::Tensor& result, std::string_view name,
                                           std::string_view first, std::string_view second) const {
  auto uses = later_uses(result) |
              std::views::filter([this](const BufferUse& use) { return !is_absorbed(use); });
  if (uses.empty() || uses.front().call == std::to_address(calls_.end())) return std::nullopt;
  const Call& call = *uses.front().call;
  if (call.name != name) return std::nullopt;
  Follower found{&call, call.results[0], call.tensor(second)};
  const at::Tensor operand = call.tensor(first);
  if (!has_same_elements(operand, result) || !are_alike(operand, found.result)) return std::nullopt;

  const bool is_needed = uses.back().call != &call || result.storage().nbytes() != result.nbytes();
  if (!found.result.is_alias_of(result) &&
      (is_needed || is_touched_before(call, found.result, false) ||
       std::ranges::binary_search(uses_.at(buffer_of(found.result)), current_, {},
                                  &BufferUse::call))) {
    return std::nullopt;
  }
  if (found.other.defined() &&
      (!are_alike(found.other, operand) || found.other.is_alias_of(result) ||
       is_touched_before(call, found.other, true))) {
    return std::nullopt;
  }
  return found;
}

std::optional<Follower> Lowering::following_add(const at::Tensor& result) const {
  for (const char* name : {"add.Tensor", "add_.Tensor"}) {
    auto found = follower(result, name, "self", "other");
    if (!found) found = follower(result, name, "other", "self");
    if (found && (*found->call)["alpha"].toScalar().equal(1)) return found;
  }
  return std::nullopt;
}

std::optional<Follower> Lowering::following_bias(const at::Tensor& result,
                                                 const Product& product) const {
  for (const char* name : {"add.Tensor", "add_.Tensor"}) {
    auto found = follower(result, name, "self", "");
    if (!found) continue;
    const Call& call = *found->call;
    found->other = call.tensor("other");
    if (is_bias(found->other, 1, call["alpha"].toScalar(), product) &&
        found->result.is_contiguous() && found->result.size(-1) == product.columns &&
        !found->other.is_alias_of(result) && !is_touched_before(call, found->other, true)) {
      return found;
    }
  }
  return std::nullopt;
}

std::optional<Follower> Lowering::following_relu(const at::Tensor& result) const {
  const auto found = follower(result, "relu", "self", "");
  return found ? found : follower(result, "relu_", "self", "");
}

std::optional<Follower> Lowering::following_relu_backward(const at::Tensor& result) const {
  const auto found = follower(result, "threshold_backward", "grad_output", "self");
  return found && (*found->call)["threshold"].toScalar().equal(0) ? found : std::nullopt;
}

at::Tensor Lowering::absorb(const Follower& follower) {
  absorbed_[follower.call - calls_.data()] = true;
  return follower.result;
}

bool Lowering::absorb_relu(at::Tensor& result) {
  const auto relu = following_relu(result);
  if (relu) result = absorb(*relu);
  return relu.has_value();
}

}  // namespace firesteel::detail::cpu
