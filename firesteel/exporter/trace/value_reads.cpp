#include "firesteel/exporter/trace/value_reads.h"

#include <algorithm>

#include "firesteel/core/refusal.h"

namespace firesteel::detail::exporting {
namespace {

// Each costs one more call of the model.
constexpr size_t kMostTests = 256;

bool is_sequence(const at::Tensor& tensor) {
  return tensor.dim() == 3 && tensor.is_floating_point();
}

// LibTorch's recurrent layers read the size of a packed batch so. It is a size like any other.
bool has_just_taken_packed_batch(const CallTrace& trace) {
  if (trace.calls.empty()) return false;
  const TracedCall& last = trace.calls.back();
  if (label_of(last.op) != "aten.select.int" || last.arguments[2].constant.toInt() != 0)
    return false;
  return std::ranges::any_of(trace.calls, [&](const TracedCall& call) {
    return call.op.operator_name().name == "aten::_pack_padded_sequence" &&
           call.results[1] == last.arguments[0].slot;
  });
}

}  // namespace

void ValueReads::note(const graph::LiveCall& call, Dependence dependence, c10::IValue& answer) {
  const ValueTest test{trace_.calls.size(), label_of(call.op)};
  if (!dependence.on_inputs && !(dependence.on_parameters && parameters_change_)) {
    if (dependence.on_buffers && !buffer_read_) buffer_read_ = test;
    return;
  }
  // LibTorch's attention compares its query, key and value only to save a product when they are
  // one tensor. Its other path is right for all values.
  if (call.is("aten::equal")) {
    const at::Tensor& a = call.arguments[0].toTensor();
    const at::Tensor& b = call.arguments[1].toTensor();
    const bool is_one = a.is_alias_of(b) && graph::is_same_view(a, b);
    if (is_one || (is_sequence(a) && is_sequence(b))) {
      answer = is_one;
      if (!is_one) attention_width_ = a.size(2);
      return;
    }
  }
  if (answer.isInt() && has_just_taken_packed_batch(trace_)) return;
  if (!answer.isBool() || trace_.tests.size() == kMostTests) refuse(kBranchOnValues);
  if (flipped_ == trace_.tests.size()) answer = !answer.toBool();
  trace_.tests.push_back(test);
}

void ValueReads::note_operator() const {
  if (flipped_ && trace_.tests.size() > *flipped_) refuse(kBranchOnValues);
}

// Attention goes on to its weight for all three projections.
void ValueReads::note_call(const TracedCall& call) {
  if (!attention_width_ || call.op.operator_name().name == "aten::detach") return;
  const std::vector<int64_t> sizes = {3 * *attention_width_, *attention_width_};
  const auto is_weight = [&](const TracedArgument& argument) {
    return argument.slot != graph::kNoSlot && trace_.tensors[argument.slot].sizes == sizes;
  };
  if (std::ranges::none_of(call.arguments, is_weight))
    refuse("it follows aten.equal.default: ", kBranchOnValues);
  attention_width_.reset();
}

void ValueReads::finish() const {
  if (attention_width_) refuse("aten.equal.default: ", kBranchOnValues);
  if (!buffer_read_) return;
  // The buffer that was read may be any of these. A norm's statistics are read by no one else.
  const auto changed = std::ranges::find_if(trace_.tensors, [](const TracedTensor& tensor) {
    return tensor.is_written && !tensor.name.ends_with("running_mean") &&
           !tensor.name.ends_with("running_var");
  });
  if (changed == trace_.tensors.end()) return;
  refuse(trace_.describe(buffer_read_->op, buffer_read_->calls_before),
         ": the model takes a buffer's value into C++, and changes ", in_quotes(changed->name),
         " from call to call, as a batch norm with no momentum does");
}

}  // namespace firesteel::detail::exporting
