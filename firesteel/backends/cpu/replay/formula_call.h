#pragma once

// For the rules that write an operator as formulas, which are then fused with their neighbours.

#include "firesteel/backends/cpu/replay/lowering.h"

namespace firesteel::detail::cpu {

/// A call's arguments as terms: `x[0]`, or `x["alpha"]`.
struct FormulaCall {
  Term operator[](int index) const { return term_of(call.arguments[index]); }
  Term operator[](const char* name) const { return term_of(call[name]); }
  double number(const char* name) const { return call[name].toScalar().toDouble(); }
  bool has(const char* name) const { return call[name].isScalar() || call.tensor(name).defined(); }

  static Term term_of(const c10::IValue& value);

  const Call& call;
};

/// It declines by leaving the sketch empty.
using Sketcher = std::function<void(Sketch&, const FormulaCall&)>;
Rule fused_rule(Sketcher sketcher);

/// Assigns `value` to `out`, which holds whether it is not 0 if it is bool.
void assign_converted(Sketch& sketch, const View& out, const Term& value);

}  // namespace firesteel::detail::cpu
