#pragma once

#include <optional>

#include "firesteel/graph/watch/operator_watch.h"
#include "firesteel/optim/count.h"

namespace firesteel::detail {

/// Notes the calls of LibTorch's loss operators that reduce, which are those with a `reduction`.
class LossWatch : public OperatorWatch {
 public:
  struct LossCall {
    /// Whether it is a cross entropy or an NLL, and `target` has classes and not probabilities.
    bool has_labels() const;
    /// How many terms `loss`, which was made from this call's result, is the mean of.
    std::optional<Count> count(const at::Tensor& loss) const;

    std::string name;
    int64_t reduction = 0;
    int64_t ignored = 0;
    at::Tensor input, target, weight, result;
    bool is_result_changed = false;
  };

  /// The call that returned `loss`, or else the only one, or else null.
  const LossCall* call_behind(const at::Tensor& loss) const;

 protected:
  void before(const OperatorCall& call) override;

 private:
  void after(c10::ArrayRef<c10::IValue> results) override;

  std::vector<LossCall> calls_;
  bool awaits_result_ = false;
};

}  // namespace firesteel::detail
