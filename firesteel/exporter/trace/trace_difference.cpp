#include "firesteel/exporter/trace/trace_difference.h"

#include <algorithm>

#include "firesteel/core/error.h"
#include "firesteel/core/tensors/same_value.h"
#include "firesteel/graph/operators.h"

namespace firesteel::detail::exporting {
namespace {

class TraceComparer {
 public:
  TraceComparer(const CallTrace& a, const CallTrace& b) : a_(a), b_(b) {}

  // Each returns what differs, or null.
  const char* compare(const std::vector<TracedArgument>& a,
                      const std::vector<TracedArgument>& b) const {
    if (a.size() != b.size()) return "gets a list of another length";
    for (size_t i = 0; i < a.size(); ++i) {
      if (const char* difference = compare(a[i], b[i])) return difference;
    }
    return nullptr;
  }

  const char* compare(const TracedCall& a, const TracedCall& b) const {
    if (const char* difference = compare(a.arguments, b.arguments)) return difference;
    if (a.results != b.results) return "gives another number of tensors";
    const auto is_alike = [&](Slot slot) { return slot == graph::kNoSlot || has_one_type(slot); };
    return std::ranges::all_of(a.results, is_alike) ? nullptr : "gives another rank or dtype";
  }

 private:
  bool has_one_type(Slot slot) const {
    return a_.tensors[slot].dtype == b_.tensors[slot].dtype &&
           a_.tensors[slot].sizes.size() == b_.tensors[slot].sizes.size();
  }

  const char* compare(const TracedArgument& a, const TracedArgument& b) const {
    if (a.kind != b.kind || a.slot != b.slot) return "gets another tensor";
    if (a.slot != graph::kNoSlot) {
      const TracedTensor& first = a_.tensors[a.slot];
      const TracedTensor& second = b_.tensors[a.slot];
      const bool are_numbers = holds_one_number(first) && holds_one_number(second);
      if (has_one_type(a.slot) && (are_numbers || holds_the_same(first, second))) return nullptr;
      return "gets a tensor that no operator of this call has made, and that is not the same each "
             "time, such as one from a std::vector or from an earlier call";
    }
    const bool are_numbers = (a.constant.isInt() && b.constant.isInt()) ||
                             (a.constant.isDouble() && b.constant.isDouble());
    return are_numbers || a.constant == b.constant ? compare(a.items, b.items)
                                                   : "gets another argument";
  }

  const CallTrace& a_;
  const CallTrace& b_;
};

bool is_contiguous_call(const CallTrace& trace, size_t call) {
  return call < trace.calls.size() &&
         trace.calls[call].op.operator_name().name == "aten::contiguous";
}

}  // namespace

bool holds_one_number(const TracedTensor& tensor) {
  return tensor.held.defined() && tensor.name.empty() && tensor.sizes.empty() &&
         !tensor.held.requires_grad() && !tensor.held.is_complex() && tensor.dtype != at::kBool;
}

bool holds_the_same(const TracedTensor& a, const TracedTensor& b) {
  if (!a.held.defined() || !b.held.defined()) return a.held.defined() == b.held.defined();
  return (a.held.is_alias_of(b.held) && graph::is_same_view(a.held, b.held)) ||
         same_values(a.held, b.held);
}

std::optional<TraceDifference> find_difference(const CallTrace& a, const CallTrace& b) {
  const TraceComparer comparer(a, b);
  for (size_t i = 0; i < std::max(a.calls.size(), b.calls.size()); ++i) {
    if (i == std::min(a.calls.size(), b.calls.size()) || a.calls[i].op != b.calls[i].op) {
      return TraceDifference{
          concat("it goes on to ", b.describe(i), " in the place of ", a.describe(i)),
          is_contiguous_call(a, i) || is_contiguous_call(b, i)};
    }
    if (const char* difference = comparer.compare(a.calls[i], b.calls[i])) {
      // The copy that a constant starts from means nothing to the user, so the next call is named.
      const bool is_copy =
          a.calls[i].op.operator_name().name == "aten::clone" && i + 1 < a.calls.size();
      return TraceDifference{concat(a.describe(is_copy ? i + 1 : i), " ", difference)};
    }
  }
  if (comparer.compare(a.outputs, b.outputs) != nullptr || !same_values(a.result, b.result))
    return TraceDifference{"it returns other tensors"};
  if (a.tests.size() == b.tests.size()) return {};
  const CallTrace& longer = a.tests.size() > b.tests.size() ? a : b;
  return TraceDifference{concat("it calls ", longer.tests.back().op, " another number of times")};
}

}  // namespace firesteel::detail::exporting
