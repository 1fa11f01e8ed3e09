#pragma once

// A rule says what ONNX does for an ATen operator:
//
//   rules.add("relu", [](const OpCall& call) { return op("Relu", {call.self()}); });
//
// Its results are cast to PyTorch's dtypes, and their ranks are checked where they are known. It
// may leave out results that are not used, or return no wire for them. Calls in place and with
// `out=` have become plain ones by then, and a call with no used result reaches no rule.

#include <ATen/core/operator_name.h>

#include <map>

#include "firesteel/formats/onnx/builder/op_call.h"
#include "firesteel/formats/onnx/builder/operations.h"

namespace firesteel::detail::onnx {

using OnnxRule = std::function<Wires(const OpCall&)>;

class RuleTable {
 public:
  /// `names` has spaces between operators. "sum" stands for all overloads that have no rule of
  /// their own, "sum.dim_IntList" for one, and "sum.default" for the one with no name.
  void add(std::string_view names, Wire (*rule)(const OpCall&));
  void add(std::string_view names, Wires (*rule)(const OpCall&));
  /// For a lambda with captures.
  void add_closure(std::string_view names, const std::function<Wire(const OpCall&)>& rule);

  /// Null if there is none.
  const OnnxRule* find(const c10::OperatorName& name) const;

 private:
  void insert(std::string_view names, const OnnxRule& rule);

  std::map<std::string, OnnxRule, std::less<>> rules_;
};

}  // namespace firesteel::detail::onnx
