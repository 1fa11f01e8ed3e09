#pragma once

#include <unordered_set>

#include "firesteel/backends/cpu/fusion/sketch.h"

namespace firesteel::detail::cpu {

/// Assignments that run in one loop. Its axes have no order yet, and each of its views has its
/// sizes. Every read sees the memory as it was before the loop: what one assignment takes from
/// another is passed as a value.
struct Nest {
  /// A number, an input, or an operation on earlier values.
  struct Step {
    std::optional<float> number;
    int input = -1;
    Operation operation = Operation::copy;
    c10::SmallVector<int, 3> operands;
  };
  struct Output {
    View view;
    int step;
    Fold fold = Fold::none;
    double scale = 1;
  };

  explicit Nest(const Assignment& assignment);

  /// Takes in the work of `later`, if one loop can do both and they share a tensor.
  bool absorb(const Nest& later);
  /// Drops the outputs to other buffers than these, and what only they need.
  void keep_only(const std::unordered_set<BufferId>& needed);
  /// Gives it new axes. Each is a part of an old one, and `factor` steps along that.
  struct NewAxis {
    int64_t old;
    int64_t size;
    int64_t factor = 1;
  };
  void set_axes(c10::ArrayRef<NewAxis> axes);

  /// Calls `visit` on the inputs and on the outputs' views.
  template <class Self, class F>
  static void for_each_view(Self& nest, const F& visit) {
    for (auto& input : nest.inputs) visit(input);
    for (auto& output : nest.outputs) visit(output.view);
  }

  c10::DimVector sizes;  ///< None is 1.
  std::vector<View> inputs;
  std::vector<Step> steps;
  std::vector<Output> outputs;

 private:
  int add_step(const Step& step);
  int add_input(const View& view);
  int add_term(const Term& term, c10::IntArrayRef all_sizes);
  /// `later` has this one's axes. It leaves this one half changed if it fails.
  bool append(const Nest& later);
};

/// The axes of `view`, from the smallest stride to the largest.
c10::DimVector axes_by_stride(const View& view);

}  // namespace firesteel::detail::cpu
