#pragma once

#include <map>

#include "firesteel/core/tensors/host_tensor.h"
#include "firesteel/graph/model/model_graph.h"

namespace firesteel::detail::pt2 {

/// The members of one folder of weights. Tensors that overlap in memory share a member, and all
/// others have their own, so that no byte is written twice and none that no weight sees.
class WeightStore {
 public:
  /// The names of the members are `prefix` and a number. A tensor may be listed many times.
  WeightStore(const std::vector<at::Tensor>& tensors, std::string prefix);

  /// The entry of one of those tensors in a program's index of weights.
  Dict payload_of(const at::Tensor& tensor, bool is_parameter) const;

  size_t size() const { return members_.size(); }
  std::string name_of(size_t member) const { return prefix_ + std::to_string(member); }
  /// A flat tensor on the CPU. It is the weight's own memory where that is possible.
  at::Tensor content_of(size_t member) const;

 private:
  struct View {
    at::Tensor tensor;
    size_t member = 0;
    int64_t offset = 0;  // In elements, from the member's start.
    std::vector<int64_t> strides;
  };
  struct Member {
    std::vector<size_t> views;
    int64_t length = 0;
  };

  void add_member(std::vector<size_t> views);

  std::string prefix_;
  std::vector<View> views_;
  std::map<TensorIdentity, size_t> by_identity_;
  std::vector<Member> members_;
};

}  // namespace firesteel::detail::pt2
