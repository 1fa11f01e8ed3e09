#include "firesteel/backends/xla/ops/support/positions.h"

namespace firesteel::detail::xla {
namespace {

// The corner of `x` that `index` spans in every dimension but `dim`.
Lazy corner_for(const Lazy& x, int64_t dim, const Lazy& index) {
  require(index.rank() == x.rank(), "an index with the tensor's dimensions");
  Shape ends(index.shape());
  ends[dim] = x.size(dim);
  return slice(x, Shape(x.rank(), 0), ends);
}

}  // namespace

ScalarType index_dtype(int64_t size) {
  return size < std::numeric_limits<int32_t>::max() ? c10::kInt : c10::kLong;
}

Lazy checked_positions(const Lazy& index, int64_t size, Negative negative) {
  require(index.dtype() == c10::kLong || index.dtype() == c10::kInt, "int32 or int64 indices");
  require(size > 0 || index.numel() == 0, "elements to index");
  const bool wraps = negative == Negative::from_end;
  check_later((index < (wraps ? -size : 0)) | (index >= size), "every index to be in range");
  const Lazy narrow = index.to(index_dtype(size));
  return wraps ? where(narrow < 0, narrow + size, narrow) : narrow;
}

Lazy take_along(const Lazy& x, int64_t dim, const Lazy& index) {
  if (index.numel() == 0) return zeros(index.shape(), x.dtype());
  const Shape others = all_dims_but(x, dim);
  return gather(corner_for(x, dim, index), index,
                {.collapsed_slice_dims = {dim},
                 .operand_batching_dims = others,
                 .start_indices_batching_dims = others,
                 .start_index_map = {dim},
                 .index_vector_dim = index.rank()},
                Shape(x.rank(), 1));
}

Lazy put_along(const Lazy& x, int64_t dim, const Lazy& index, const Lazy& updates,
               Combiner combine) {
  if (index.numel() == 0) return x;
  const Shape others = all_dims_but(x, dim);
  const Lazy corner = scatter(corner_for(x, dim, index), index, updates,
                              {.inserted_window_dims = {dim},
                               .input_batching_dims = others,
                               .scatter_indices_batching_dims = others,
                               .scatter_dims_to_operand_dims = {dim},
                               .index_vector_dim = index.rank()},
                              combine);
  return dynamic_update_slice(x, corner, Lazies(x.rank(), constant(0, c10::kInt)));
}

Lazy put_slices(const Lazy& x, int64_t dim, const Lazy& index, const Lazy& updates,
                Combiner combine) {
  Shape expected(x.shape());
  expected[dim] = index.numel();
  require(updates.shape() == IntArrayRef(expected), "one slice for each index");
  return scatter(x, flatten(index), updates,
                 {.update_window_dims = all_dims_but(x, dim),
                  .inserted_window_dims = {dim},
                  .scatter_dims_to_operand_dims = {dim},
                  .index_vector_dim = 1},
                 combine);
}

}  // namespace firesteel::detail::xla
