#pragma once

#include "firesteel/backends/xla/stablehlo/writer.h"

/// Values that are written larger than they are, with elements of no meaning at a dimension's end.
namespace firesteel::detail::xla::stablehlo {

/// The first elements of `value`, which make up `shape`.
Writer::Id crop(Writer& writer, Writer::Id value, std::span<const int64_t> shape);

/// `value`, grown to `shape` with the 0-dimensional `filler`.
Writer::Id extend(Writer& writer, Writer::Id value, std::span<const int64_t> shape,
                  Writer::Id filler);

/// `value`, with the 0-dimensional `filler` from `start` on along `dim`.
Writer::Id fill_from(Writer& writer, Writer::Id value, int64_t dim, int64_t start,
                     Writer::Id filler);

}  // namespace firesteel::detail::xla::stablehlo
