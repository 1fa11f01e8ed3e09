#include "firesteel/exporter/trace/call_trace.h"

#include <algorithm>

#include "firesteel/core/refusal.h"

namespace firesteel::detail::exporting {

std::string CallTrace::describe(size_t call) const {
  if (call >= calls.size()) return "the end of the model";
  return describe(label_of(calls[call].whole.value_or(calls[call].op)), call + 1);
}

std::string CallTrace::describe(std::string_view op, size_t calls_before) const {
  for (size_t i = calls_before; i-- > 0;) {
    for (const TracedArgument& argument : calls[i].arguments) {
      if (argument.slot == graph::kNoSlot || tensors[argument.slot].name.empty()) continue;
      return concat(op, " (after the use of ", in_quotes(tensors[argument.slot].name), ")");
    }
  }
  return std::string(op);
}

int64_t size_within(const AxisWindow& window, int64_t size) {
  const auto place = [&](int64_t index) {
    return std::clamp<int64_t>(index < 0 ? index + size : index, 0, size);
  };
  return std::max<int64_t>(place(window.stop) - place(window.start), 0);
}

std::optional<size_t> mode_argument(const c10::OperatorHandle& op) {
  for (const char* name : {"train", "training", "use_input_stats", "dropout_p"}) {
    if (const std::optional<int> index = op.schema().argumentIndexWithName(name)) return *index;
  }
  return {};
}

}  // namespace firesteel::detail::exporting
