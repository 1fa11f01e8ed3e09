#pragma once

// What C++ can see of the operators that it calls, short of any tensor's values: the numbers and
// shapes that go in, and the shapes that come out.

#include <optional>
#include <vector>

#include "firesteel/graph/operators.h"

namespace firesteel::detail::exporting {

struct ResultForm {
  enum class Kind : uint8_t { fixed, integer, tensor, list };

  Kind kind = Kind::fixed;
  c10::IValue value;  ///< If it is fixed.
  c10::ScalarType dtype = c10::ScalarType::Undefined;
  int64_t rank = 0;
  bool requires_grad = false;
  std::vector<ResultForm> items;
};

struct OutlinedCall {
  std::optional<c10::OperatorHandle> op;  ///< Empty for the model's return.
  std::vector<c10::IValue> numbers;       ///< Ints and doubles.
  std::vector<ResultForm> results;
  std::vector<int64_t> result_sizes;  ///< Of each tensor in turn, and the value of an integer.
  bool shapes_by_values = false;
};

/// False for the operators that LibTorch calls only at some sizes.
bool is_outlined(const graph::LiveCall& call);

/// The numbers among `arguments`, and the sizes of their tensors and lists.
std::vector<c10::IValue> numbers_in(c10::ArrayRef<c10::IValue> arguments);

void outline_results(OutlinedCall& call, c10::ArrayRef<c10::IValue> results);

}  // namespace firesteel::detail::exporting
