#pragma once

#include "firesteel/backends/xla/lazy/region.h"
#include "firesteel/backends/xla/lazy/shape.h"

/// Reductions, windows, indexing, products and loops, with StableHLO's meaning and its names for
/// the options. Each infers its result's shape, and declines operands that do not fit.
namespace firesteel::detail::xla {

/// Combines two 0-dimensional Lazies, or two lists of them with one entry for each operand.
using Combiner = c10::function_ref<Lazy(const Lazy& a, const Lazy& b)>;
using ListCombiner = c10::function_ref<Lazies(const Lazies& a, const Lazies& b)>;

/// Reduces over `dims`, which may be negative. No dims means no reduction.
Lazy reduce(const Lazy& x, const LazyOrNumber& initial, IntArrayRef dims, Combiner combine,
            bool keepdim = false);
Lazies reduce(LazyList xs, LazyList initial, IntArrayRef dims, ListCombiner combine,
              bool keepdim = false);

/// These keep the dtype, so widen half and bfloat16 first. On bool, max is "any" and min is "all".
Lazy reduce_sum(const Lazy& x, IntArrayRef dims, bool keepdim = false);
Lazy reduce_prod(const Lazy& x, IntArrayRef dims, bool keepdim = false);
Lazy reduce_max(const Lazy& x, IntArrayRef dims, bool keepdim = false);
Lazy reduce_min(const Lazy& x, IntArrayRef dims, bool keepdim = false);

inline Shape all_dims(const Lazy& x) { return dim_range(0, x.rank()); }

/// One entry for each dimension of the operand, or in a convolution for each spatial one. An empty
/// list means 1, or for the padding 0.
struct SlidingWindow {
  Shape sizes{};  ///< A convolution takes them from its kernel.
  Shape strides{};
  Shape padding_low{};
  Shape padding_high{};
  Shape base_dilations{};    ///< Of the operand.
  Shape window_dilations{};  ///< Of the window or kernel.
};

Lazy reduce_window(const Lazy& x, const LazyOrNumber& initial, const SlidingWindow& window,
                   Combiner combine);
Lazies reduce_window(LazyList xs, LazyList initial, const SlidingWindow& window,
                     ListCombiner combine);

/// The gradient of a maximum over each window of `x`: `grad` goes to the first greatest element.
Lazy scatter_to_maxima(const Lazy& x, const Lazy& grad, const SlidingWindow& window);

struct GatherDims {
  Shape offset_dims{};
  Shape collapsed_slice_dims{};
  Shape operand_batching_dims{};
  Shape start_indices_batching_dims{};
  Shape start_index_map{};
  int64_t index_vector_dim = 0;
};

/// Indices out of range are clamped.
Lazy gather(const Lazy& x, const Lazy& indices, const GatherDims& dims, IntArrayRef slice_sizes);

/// `x` with dimension `dim` replaced by the dimensions of `indices`.
Lazy take(const Lazy& x, int64_t dim, const Lazy& indices);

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
Lazy scatter(const Lazy& x, const Lazy& indices, const Lazy& updates, const ScatterDims& dims,
             Combiner combine);

/// Sorts all of `xs` along `dim`, stably. `before(a, b)` gets one element of each.
Lazies sort(LazyList xs, int64_t dim,
            c10::function_ref<Lazy(const Lazies& a, const Lazies& b)> before);

/// `while (condition(state)) state = body(state)`. The state keeps its types.
Lazies while_loop(LazyList state, c10::function_ref<Lazy(const Lazies&)> condition,
                  RegionBody body);

struct DotDims {
  Shape lhs_batching{};
  Shape rhs_batching{};
  Shape lhs_contracting{};
  Shape rhs_contracting{};
};

/// StableHLO's DEFAULT, HIGH and HIGHEST. At the fastest, a TPU multiplies float32 as bfloat16, and
/// a GPU as TF32.
enum class ProductPrecision : uint8_t { fastest, high, highest };

struct ProductOptions {
  ScalarType result_dtype;
  ProductPrecision precision;
};

/// The result has the batch dimensions, then the rest of `a`, then the rest of `b`.
Lazy dot_general(const Lazy& a, const Lazy& b, const DotDims& dims, ProductOptions options);

/// Where the dimensions of a convolution's operand or result are. For the kernel, `batch` is its
/// output feature and `feature` its input feature. The spatial dimensions are the others, in order.
struct ConvolutionLayout {
  int64_t batch = 0;
  int64_t feature = 1;
};

/// The defaults are PyTorch's layouts.
struct ConvolutionOptions {
  SlidingWindow window{};
  ConvolutionLayout input{};
  ConvolutionLayout kernel{};
  ConvolutionLayout output{};
  int64_t feature_group_count = 1;
  int64_t batch_group_count = 1;
  ProductOptions product;
};

Lazy convolution(const Lazy& x, const Lazy& kernel, const ConvolutionOptions& options);

}  // namespace firesteel::detail::xla
