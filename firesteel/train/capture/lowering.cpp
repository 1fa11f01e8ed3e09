#include "firesteel/train/capture/lowering.h"

#include <algorithm>

namespace firesteel::detail::capture {
namespace {

const Rules& all_rules() {
  static const Rules rules = [] {
    Rules all;
    for (const auto add : {add_copy_rules, add_elementwise_rules, add_image_rules, add_matrix_rules,
                           add_row_rules}) {
      add(all);
    }
    return all;
  }();
  return rules;
}

std::vector<Step::Operand> operands_of(const Call& call) {
  std::vector<Step::Operand> operands;
  for (const at::Tensor& tensor : tensors_in(call.arguments)) {
    if (tensor.defined() && !tensor.unsafeGetTensorImpl()->is_wrapped_number()) {
      operands.push_back({tensor, false});
    }
  }
  for (const at::Tensor& tensor : call.changed) operands.push_back({tensor, true});
  for (const size_t i : call.fresh) operands.push_back({call.results[i], true});
  return operands;
}

bool has_same_elements(const at::Tensor& a, const at::Tensor& b) {
  return cpu::is_plain_float(a) && a.is_alias_of(b) && a.storage_offset() == b.storage_offset() &&
         a.numel() == b.numel() && a.is_non_overlapping_and_dense();
}

}  // namespace

bool are_alike(const at::Tensor& a, const at::Tensor& b) {
  if (!cpu::is_plain_float(a) || !cpu::is_plain_float(b) || a.sizes() != b.sizes()) return false;
  for (int64_t axis = 0; axis < a.dim(); ++axis) {
    if (a.size(axis) > 1 && a.stride(axis) != b.stride(axis)) return false;
  }
  return a.is_non_overlapping_and_dense();
}

bool are_laid_out(std::initializer_list<at::Tensor> tensors, at::MemoryFormat format) {
  return std::ranges::all_of(tensors, [&](const at::Tensor& tensor) {
    return !tensor.defined() || (cpu::is_plain_float(tensor) && tensor.is_contiguous(format));
  });
}

std::vector<Step> lower(const Tape& tape, bool tuned) { return Lowering(tape).run(tuned); }

Lowering::Lowering(const Tape& tape) : tape_(tape), absorbed_(tape.calls.size()) {
  for (const Call& call : tape.calls) {
    for (const Step::Operand& operand : operands_of(call)) {
      uses_[buffer_of(operand.tensor)].push_back({&call, operand.is_written});
    }
  }
  // These are read after the last call.
  const Use afterwards{std::to_address(tape.calls.end()), false};
  for (const at::Tensor& output : tape.outputs) {
    if (output.defined()) uses_[buffer_of(output)].push_back(afterwards);
  }
  for (const at::Tensor& input : tape.inputs) uses_[buffer_of(input)].push_back(afterwards);
  for (const Outer& outer : tape.outers) {
    uses_[outer.stand_in.unsafeGetStorageImpl()].push_back(afterwards);
  }
}

std::vector<Step> Lowering::run(bool tuned) {
  for (size_t i = 0; i < tape_.calls.size(); ++i) {
    current_ = &tape_.calls[i];
    if (absorbed_[i] || current_->is_empty_factory()) continue;
    const auto rule = all_rules().find(current_->name());
    if (!tuned || rule == all_rules().end() || !rule->second(*this, *current_)) {
      call_libtorch(*current_);
    }
  }
  return std::move(steps_);
}

void Lowering::call_libtorch(const Call& call) {
  steps_.push_back({.operands = operands_of(call), .call = &call});
}

void Lowering::bind(void* pointer, const at::Tensor& tensor, bool is_written) {
  if (tensor.defined()) steps_.back().operands.push_back({tensor, is_written, pointer});
}

at::Tensor Lowering::laid_out(const at::Tensor& tensor, at::MemoryFormat format) {
  if (tensor.is_contiguous(format)) return tensor;
  at::Tensor copy = view_over(new_stand_in(tensor.nbytes(), c10::kCPU), tensor);
  copy.unsafeGetTensorImpl()->set_storage_offset(0);
  copy.unsafeGetTensorImpl()->empty_tensor_restride(format);
  launch_copy(*this, copy_of(tensor, copy).value(), tensor, copy);
  return copy;
}

std::vector<Lowering::Use> Lowering::later_uses(const at::Tensor& tensor) const {
  std::vector<Use> uses = uses_.at(buffer_of(tensor));
  std::erase_if(uses, [&](const Use& use) {
    const size_t index = use.call - tape_.calls.data();
    return use.call <= current_ || (index < absorbed_.size() && absorbed_[index]);
  });
  return uses;
}

bool Lowering::is_touched_before(const Call& call, const at::Tensor& tensor,
                                 bool only_writes) const {
  return std::ranges::any_of(later_uses(tensor), [&](const Use& use) {
    return use.call < &call && (use.writes || !only_writes);
  });
}

// The follower's work moves up to the current call, past the calls between the two.
std::optional<Follower> Lowering::follower(const at::Tensor& result, std::string_view name,
                                           std::string_view first, std::string_view second) const {
  const std::vector<Use> uses = later_uses(result);
  if (uses.empty() || uses[0].call == std::to_address(tape_.calls.end())) return std::nullopt;
  const Call& call = *uses[0].call;
  if (call.name() != name) return std::nullopt;
  Follower found{&call, call.results[0], call.tensor(second)};
  const at::Tensor operand = call.tensor(first);
  if (!has_same_elements(operand, result) || !are_alike(operand, found.result)) return std::nullopt;

  const bool is_needed = uses.back().call != &call || result.storage().nbytes() != result.nbytes();
  if (!found.result.is_alias_of(result) &&
      (is_needed || is_touched_before(call, found.result, false) ||
       std::ranges::count(uses_.at(buffer_of(found.result)), current_, &Use::call) > 0)) {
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
                                                 const cpu::Product& product) const {
  for (const char* name : {"add.Tensor", "add_.Tensor"}) {
    auto found = follower(result, name, "self", "");
    if (!found) continue;
    const Call& call = *found->call;
    found->other = call.tensor("other");
    if (cpu::is_bias(found->other, 1, call["alpha"].toScalar(), product) &&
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
  absorbed_[follower.call - tape_.calls.data()] = true;
  return follower.result;
}

bool Lowering::absorb_relu(at::Tensor& result) {
  const auto relu = following_relu(result);
  if (relu) result = absorb(*relu);
  return relu.has_value();
}

const Call* Lowering::writer_of(const at::Tensor& tensor) const {
  const Call* writer = nullptr;
  for (const Use& use : uses_.at(buffer_of(tensor))) {
    if (use.writes && use.call < current_) writer = use.call;
  }
  return writer;
}

}  // namespace firesteel::detail::capture
