#pragma once

#include "firesteel/backends/xla/ops/support/common.h"

/// Reading and writing at positions that are values on the device.
namespace firesteel::detail::xla {

/// int32 if it can count that far. A TPU has to emulate int64.
ScalarType index_dtype(int64_t size);

enum class Negative : uint8_t { refused, from_end };

/// The caller's `index` into a dimension of `size`, narrowed. One out of range is a fault.
Lazy checked_positions(const Lazy& index, int64_t size, Negative negative = Negative::refused);

/// As torch.gather: `x` with the position along `dim` taken from `index`, which has its rank.
Lazy take_along(const Lazy& x, int64_t dim, const Lazy& index);

/// As torch.scatter. `updates` has the shape of `index`.
Lazy put_along(const Lazy& x, int64_t dim, const Lazy& index, const Lazy& updates,
               Combiner combine);

/// The inverse of `take`, for an `index` of one dimension.
Lazy put_slices(const Lazy& x, int64_t dim, const Lazy& index, const Lazy& updates,
                Combiner combine);

inline Lazy keep_new(const Lazy& /*old*/, const Lazy& update) { return update; }
inline Lazy add_up(const Lazy& old, const Lazy& update) { return old + update; }

}  // namespace firesteel::detail::xla
