#pragma once

#include <optional>

#include "firesteel/backends/xla/lazy/region.h"
#include "firesteel/backends/xla/lazy/shape.h"

/// Reductions, windows, indexing, products and loops, with StableHLO's meaning and its names for
/// the options. Each infers its result's shape, and declines operands that do not fit.
namespace firesteel::detail::xla {

/// Combines two 0-dimensional Values, or two lists of them with one entry for each operand.
using Combiner = c10::function_ref<Value(const Value& a, const Value& b)>;
using ListCombiner = c10::function_ref<Values(const Values& a, const Values& b)>;

/// Reduces over `dims`, which may be negative. No dims means no reduction.
Value reduce(const Value& x, const Operand& initial, IntArrayRef dims, Combiner combine,
             bool keepdim = false);
Values reduce(ValueList xs, ValueList initial, IntArrayRef dims, ListCombiner combine,
              bool keepdim = false);

/// These keep the dtype, so widen half and bfloat16 first. On bool, max is "any" and min is "all".
Value reduce_sum(const Value& x, IntArrayRef dims, bool keepdim = false);
Value reduce_prod(const Value& x, IntArrayRef dims, bool keepdim = false);
Value reduce_max(const Value& x, IntArrayRef dims, bool keepdim = false);
Value reduce_min(const Value& x, IntArrayRef dims, bool keepdim = false);

inline Shape all_dims(const Value& x) { return dim_range(0, x.rank()); }

/// One entry for each dimension of the operand, or in a convolution for each spatial one. An empty
/// list means 1, or for the padding 0.
struct Window {
  Shape sizes{};  ///< A convolution takes them from its kernel.
  Shape strides{};
  Shape padding_low{};
  Shape padding_high{};
  Shape base_dilations{};    ///< Of the operand.
  Shape window_dilations{};  ///< Of the window or kernel.
};

Value reduce_window(const Value& x, const Operand& initial, const Window& window, Combiner combine);
Values reduce_window(ValueList xs, ValueList initial, const Window& window, ListCombiner combine);

/// The gradient of a maximum over each window of `x`: `grad` goes to the first greatest element.
Value scatter_to_maxima(const Value& x, const Value& grad, const Window& window);

struct GatherDims {
  Shape offset_dims{};
  Shape collapsed_slice_dims{};
  Shape operand_batching_dims{};
  Shape start_indices_batching_dims{};
  Shape start_index_map{};
  int64_t index_vector_dim = 0;
};

/// Indices out of range are clamped.
Value gather(const Value& x, const Value& indices, const GatherDims& dims, IntArrayRef slice_sizes);

/// `x` with dimension `dim` replaced by the dimensions of `indices`.
Value take(const Value& x, int64_t dim, const Value& indices);

struct ScatterDims {
  Shape update_window_dims{};
  Shape inserted_window_dims{};
  Shape input_batching_dims{};
  Shape scatter_indices_batching_dims{};
  Shape scatter_dims_to_operand_dims{};
  int64_t index_vector_dim = 0;
  bool unique_indices = false;
};

/// `combine(old, update)` gives the new element. Updates out of range are dropped.
Value scatter(const Value& x, const Value& indices, const Value& updates, const ScatterDims& dims,
              Combiner combine);

/// Sorts all of `xs` along `dim`, stably. `before(a, b)` gets one element of each.
Values sort(ValueList xs, int64_t dim,
            c10::function_ref<Value(const Values& a, const Values& b)> before);

/// `while (condition(state)) state = body(state)`. The state keeps its types.
Values while_loop(ValueList state, c10::function_ref<Value(const Values&)> condition,
                  RegionBody body);

struct DotDims {
  Shape lhs_batching{};
  Shape rhs_batching{};
  Shape lhs_contracting{};
  Shape rhs_contracting{};
};

/// The result has the batch dimensions, then the rest of `a`, then the rest of `b`. float32 is
/// multiplied in float32, unless LibTorch's float32 matmul precision was lowered.
Value dot_general(const Value& a, const Value& b, const DotDims& dims,
                  std::optional<ScalarType> result_dtype = std::nullopt);

/// Whether a TPU multiplies this dtype as bfloat16, and not as a sum of several such products.
bool multiplies_in_one_pass(ScalarType dtype);

/// Where the dimensions of a convolution's operand or result are. For the kernel, `batch` is its
/// output feature and `feature` its input feature. The spatial dimensions are the others, in order.
struct ConvolutionLayout {
  int64_t batch = 0;
  int64_t feature = 1;
};

/// The defaults are PyTorch's layouts.
struct ConvolutionOptions {
  Window window{};
  ConvolutionLayout input{};
  ConvolutionLayout kernel{};
  ConvolutionLayout output{};
  int64_t feature_group_count = 1;
  int64_t batch_group_count = 1;
  std::optional<ScalarType> result_dtype{};
};

Value convolution(const Value& x, const Value& kernel, const ConvolutionOptions& options);

}  // namespace firesteel::detail::xla
