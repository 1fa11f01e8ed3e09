#pragma once

#include "firesteel/backends/xla/ops/support/common.h"

/// Reading and writing at positions that are values on the device.
namespace firesteel::detail::xla {

/// int32 if it can count that far. A TPU has to emulate int64.
ScalarType index_dtype(int64_t size);

enum class Negative : uint8_t { refused, from_end };

/// The caller's `index` into a dimension of `size`, narrowed. One out of range is a fault.
Value checked_positions(const Value& index, int64_t size, Negative negative = Negative::refused);

/// As torch.gather: `x` with the position along `dim` taken from `index`, which has its rank.
Value take_along(const Value& x, int64_t dim, const Value& index);

/// As torch.scatter. `updates` has the shape of `index`.
Value put_along(const Value& x, int64_t dim, const Value& index, const Value& updates,
                Combiner combine);

/// The inverse of `take`, for an `index` of one dimension.
Value put_slices(const Value& x, int64_t dim, const Value& index, const Value& updates,
                 Combiner combine);

inline Value keep_new(const Value& /*old*/, const Value& update) { return update; }
inline Value add_up(const Value& old, const Value& update) { return old + update; }

}  // namespace firesteel::detail::xla
