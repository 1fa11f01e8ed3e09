#pragma once

#include <c10/util/DimVector.h>

#include <optional>

#include "firesteel/backends/cpu/buffers.h"

namespace firesteel::detail::cpu {

/// Elements of a tensor's storage. Unlike a view of LibTorch's, making one calls no operator.
struct View {
  View(const at::Tensor& tensor);  // NOLINT(google-explicit-constructor)
  /// Contiguous floats in a new stand-in.
  static View temporary(c10::IntArrayRef sizes);

  BufferId buffer() const { return buffer_of(base); }
  bool is_bool() const { return base.scalar_type() == at::kBool; }
  int64_t rank() const { return std::ssize(sizes); }
  int64_t numel() const { return c10::multiply_integers(sizes); }
  /// Whether no axis repeats an element.
  bool is_whole() const;
  at::Tensor tensor() const;

  /// Broadcast as LibTorch does, from the last axis.
  View expanded(c10::IntArrayRef to) const;
  View narrowed(int64_t axis, int64_t first, int64_t size, int64_t step = 1) const;
  /// With that axis cut into several, whose sizes multiply to its own.
  View split(int64_t axis, c10::IntArrayRef parts) const;
  /// With a new axis of size 1.
  View unsqueezed(int64_t axis) const;
  /// The same contiguous elements in another shape.
  View reshaped(c10::IntArrayRef to) const;

  bool operator==(const View& other) const;

  at::Tensor base;
  int64_t offset;
  c10::DimVector sizes;
  c10::DimVector strides;
};

/// Whether it is certain that the two share no element.
bool are_apart(const View& a, const View& b);

/// `written` was computed element by element from `source`, which has its sizes. Returns the
/// elements of `source` behind those that `read` sees in `written`'s buffer, if they are a view.
std::optional<View> source_of(const View& read, const View& written, const View& source);

}  // namespace firesteel::detail::cpu
