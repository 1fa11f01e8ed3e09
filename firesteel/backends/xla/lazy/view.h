#pragma once

#include <optional>

#include "firesteel/backends/xla/lazy/lazy.h"

/// Strided views of a storage, as operations on the Lazy that it holds.
namespace firesteel::detail::xla {

/// Where a tensor's elements lie in its storage.
struct StridedView {
  ScalarType dtype;
  IntArrayRef sizes;
  IntArrayRef strides;
  int64_t offset = 0;
  int64_t storage_bytes = 0;
};

/// What a storage holds. Its memory, which exists only in thought, is `permute(value, order)` in
/// row-major order. So a transposed or channels-last tensor is held as it is used, and never
/// transposed. Memory past the value's end, or all of it if there is no value, reads as zero.
struct StorageContents {
  Lazy value;
  Shape order;  ///< Empty if the value is row-major.
};

Lazy read_view(const StorageContents& contents, const StridedView& view);

/// The contents after `value`, which has the view's dtype and sizes, is written through `view`.
StorageContents write_view(const StorageContents& contents, const StridedView& view,
                           const Lazy& value);

}  // namespace firesteel::detail::xla
