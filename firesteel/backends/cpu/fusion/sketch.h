#pragma once

// What an operator computes, as formulas over its tensors. A rule writes them down, and the
// scheduler gathers the formulas of many operators into few loops.
//
//   sketch.assign(out, Term(x) * sigmoid(x));
//   sketch.sum(row_sums, Term(x) * y);

#include <memory>

#include "firesteel/backends/cpu/fusion/view.h"
#include "firesteel/backends/cpu/loop_task.h"

namespace firesteel::detail::cpu {

/// A number, a tensor, or an operation on terms. Tensors broadcast as in LibTorch, and a bool
/// counts as 0 or 1.
class Term {
 public:
  struct Parts {
    std::optional<float> number;
    std::optional<View> view;
    Operation operation = Operation::copy;
    std::vector<Term> operands;
  };

  // NOLINTBEGIN(google-explicit-constructor)
  Term(double number) : Term(Parts{.number = static_cast<float>(number)}) {}
  Term(View view) : Term(Parts{.view = std::move(view)}) {}
  Term(const at::Tensor& tensor) : Term(View(tensor)) {}
  // NOLINTEND(google-explicit-constructor)
  Term(Operation operation, std::vector<Term> operands)
      : Term(Parts{.operation = operation, .operands = std::move(operands)}) {}

  const Parts* operator->() const { return parts_.get(); }
  bool is(float number) const { return parts_->number == number; }

  /// Calls `visit` on each tensor in it.
  template <class F>
  void for_each_view(const F& visit) const {
    if (parts_->view) visit(*parts_->view);
    for (const Term& operand : parts_->operands) operand.for_each_view(visit);
  }

 private:
  explicit Term(Parts parts) : parts_(std::make_shared<const Parts>(std::move(parts))) {}

  std::shared_ptr<const Parts> parts_;
};

/// The arithmetic of terms. A file of formulas takes it with `using namespace`.
namespace terms {

inline Term operator+(const Term& a, const Term& b) { return {Operation::add, {a, b}}; }
inline Term operator-(const Term& a, const Term& b) { return {Operation::subtract, {a, b}}; }
inline Term operator*(const Term& a, const Term& b) {
  if (a.is(1) || b.is(1)) return a.is(1) ? b : a;
  return {Operation::multiply, {a, b}};
}
inline Term operator/(const Term& a, const Term& b) {
  return b.is(1) ? a : Term(Operation::divide, {a, b});
}
inline Term operator-(const Term& a) { return a * -1; }
inline Term operator<(const Term& a, const Term& b) { return {Operation::less, {a, b}}; }
inline Term operator<=(const Term& a, const Term& b) { return {Operation::less_equal, {a, b}}; }
inline Term operator>(const Term& a, const Term& b) { return b < a; }
inline Term operator>=(const Term& a, const Term& b) { return b <= a; }
inline Term is_equal(const Term& a, const Term& b) { return {Operation::equal, {a, b}}; }
inline Term differs(const Term& a, const Term& b) { return {Operation::not_equal, {a, b}}; }
inline Term larger(const Term& a, const Term& b) { return {Operation::maximum, {a, b}}; }
inline Term smaller(const Term& a, const Term& b) { return {Operation::minimum, {a, b}}; }
inline Term where(const Term& is, const Term& a, const Term& b) {
  return {Operation::select, {is, a, b}};
}
/// `a * b + c`, rounded once.
inline Term fused(const Term& a, const Term& b, const Term& c) {
  if (a.is(1) || b.is(1)) return a * b + c;
  return {Operation::multiply_add, {a, b, c}};
}
inline Term apply(Operation operation, const Term& x) { return {operation, {x}}; }
inline Term magnitude(const Term& x) { return apply(Operation::abs, x); }
inline Term root(const Term& x) { return apply(Operation::sqrt, x); }

}  // namespace terms

/// `out = value`. With a fold, `out` has size 1 along the axes that are folded.
struct Assignment {
  c10::DimVector sizes;
  View out;
  Term value;
  Fold fold = Fold::none;
  double scale = 1;
};

class Sketch {
 public:
  void assign(const View& out, const Term& value);
  /// `out` must be dense. Its elements are multiplied by `scale` in the end.
  void fold(Fold fold, const View& out, const Term& value, double scale = 1);
  void sum(const View& out, const Term& value, double scale = 1) {
    fold(Fold::sum, out, value, scale);
  }

  /// These put the result in a temporary.
  View stored(const Term& value);
  View summed(c10::IntArrayRef sizes, const Term& value, double scale = 1);

  /// Whether loops can compute it: each tensor is plain float32 or bool on the CPU and not empty,
  /// and no assignment reads an element that it writes at another index.
  bool is_fusable() const;
  const std::vector<Assignment>& assignments() const { return assignments_; }

 private:
  std::vector<Assignment> assignments_;
};

/// The sizes to which its tensors broadcast.
c10::DimVector sizes_of(const Term& term);

}  // namespace firesteel::detail::cpu
