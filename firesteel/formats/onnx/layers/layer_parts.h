#pragma once

// What the rules of several families of layers share.

#include "firesteel/formats/onnx/builder/rule_table.h"
#include "firesteel/formats/onnx/math/functions.h"
#include "firesteel/formats/onnx/math/reducing.h"

namespace firesteel::detail::onnx {

using math::widen;

inline constexpr double kMinusInfinity = -math::kInfinity;

/// `x` in a dtype for which ONNX Runtime's CPU has kernels. Only bfloat16 and narrow integers
/// change.
Wire runnable(const Wire& x);
/// For the many layers that have no kernel for double either.
Wire runnable_without_double(const Wire& x);

/// For floats, and for counts.
inline Wire sum_over(const Wire& x, const Ints& dims, bool keep = false) {
  return math::reduce("ReduceSum", x, {dims, keep});
}
/// The dims of `x` from `first` on.
Ints dims_from(const Wire& x, int64_t first);
/// Calls `layer` on `x`, which becomes a batch of one if it is not of `rank`.
Wire on_batch(const Wire& x, int64_t rank, const std::function<Wire(const Wire&)>& layer);
/// The 2 of "max_pool2d".
int64_t spatial_rank(const OpCall& call);
/// Item `index` of a list of ints, in which one item stands for all.
Wire item_of(const OpCall& call, std::string_view name, int64_t index);
/// ONNX's `pads`, for the same padding at both ends of each dim.
Ints at_both_ends(Ints padding);
/// Adds to the ends of one dim, or takes from them.
Wire pad_dim(const Wire& x, int64_t dim, const WireOrNumber& before, const WireOrNumber& after,
             const WireOrNumber& value = 0);

// As in PyTorch. A bias may be no wire, and so may the weight of a norm.
Wire linear_layer(const Wire& x, const Wire& weight, const Wire& bias);
Wire layer_norm_layer(const Wire& x, int64_t dim_count, const Wire& weight, const Wire& bias,
                      double eps);
Wire dropout_layer(const Wire& x, const Wire& probability);
/// A softmax that gives zeros for a row of minus infinities.
Wire safe_softmax(const Wire& x, int64_t dim);
Wire log_sigmoid_of(const Wire& x);

void add_activation_rules(RuleTable& rules);
void add_attention_rules(RuleTable& rules);
void add_convolution_rules(RuleTable& rules);
void add_ctc_rule(RuleTable& rules);
void add_dropout_rules(RuleTable& rules);
void add_embedding_rules(RuleTable& rules);
void add_linear_rules(RuleTable& rules);
void add_loss_rules(RuleTable& rules);
void add_normalization_rules(RuleTable& rules);
void add_pixel_rules(RuleTable& rules);
void add_pooling_rules(RuleTable& rules);
void add_recurrent_rules(RuleTable& rules);
void add_resizing_rules(RuleTable& rules);

}  // namespace firesteel::detail::onnx
