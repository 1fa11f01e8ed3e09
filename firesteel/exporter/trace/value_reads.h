#pragma once

// Decides which of a tensor's values a traced model may take into C++, where no trace can follow.

#include "firesteel/exporter/trace/tensor_ledger.h"
#include "firesteel/graph/operators.h"

namespace firesteel::detail::exporting {

inline constexpr std::string_view kBranchOnValues =
    "the model takes a tensor's value into C++, to branch on it or to compute with it, and a file "
    "would hold only what it did for the example. Keep the value in a tensor, and choose with "
    "torch::where";

class ValueReads {
 public:
  /// The test of the index `flipped` gets the wrong answer.
  ValueReads(CallTrace& trace, bool parameters_change, std::optional<size_t> flipped)
      : trace_(trace), parameters_change_(parameters_change), flipped_(flipped) {}

  /// `call` has read values of that dependence. It refuses, or may change `answer`.
  void note(const graph::LiveCall& call, Dependence dependence, c10::IValue& answer);
  /// Call these before each operator, for each call of the trace, and at its end.
  void note_operator() const;
  void note_call(const TracedCall& call);
  void finish() const;

 private:
  CallTrace& trace_;
  bool parameters_change_;
  std::optional<size_t> flipped_;
  std::optional<int64_t> attention_width_;  // Until the call that shows it to be attention's.
  std::optional<ValueTest> buffer_read_;
};

}  // namespace firesteel::detail::exporting
