#include "firesteel/backends/xla/lazy/view.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <ranges>

#include "firesteel/backends/xla/lazy/structured.h"

namespace firesteel::detail::xla {
namespace {

int64_t bytes_each(ScalarType dtype) { return static_cast<int64_t>(c10::elementSize(dtype)); }
int64_t capacity_of(const StridedView& view) { return view.storage_bytes / bytes_each(view.dtype); }

ScalarType index_dtype(const StridedView& view) {
  return capacity_of(view) <= std::numeric_limits<int32_t>::max() ? c10::kInt : c10::kLong;
}

// The dimensions along which the view moves through memory, by falling stride.
Shape moving_dims(const StridedView& view) {
  Shape dims;
  for (int64_t dim = 0; dim < std::ssize(view.sizes); ++dim) {
    if (view.sizes[dim] > 1 && view.strides[dim] != 0) {
      const auto is_finer = [&](int64_t other) { return view.strides[other] < view.strides[dim]; };
      dims.insert(std::ranges::find_if(dims, is_finer), dim);
    }
  }
  return dims;
}

// The `StorageContents::order` with which a value is exactly this view, if the view covers its
// storage.
std::optional<Shape> covering_order(const StridedView& view) {
  if (view.offset != 0) {
    return std::nullopt;
  }
  Shape order = moving_dims(view);
  int64_t extent = 1;
  for (const int64_t dim : std::views::reverse(order)) {
    if (view.strides[dim] != extent) {
      return std::nullopt;
    }
    extent *= view.sizes[dim];
  }
  const auto is_one = [](int64_t size) { return size == 1; };
  if (extent * bytes_each(view.dtype) != view.storage_bytes ||
      order.size() + std::ranges::count_if(view.sizes, is_one) != view.sizes.size()) {
    return std::nullopt;
  }
  if (std::ranges::is_sorted(order)) {
    return Shape();
  }
  for (int64_t dim = 0; dim < std::ssize(view.sizes); ++dim) {
    if (view.sizes[dim] == 1) {
      order.push_back(dim);
    }
  }
  return order;
}

Lazy with_length(const Lazy& x, int64_t length) {
  return x.numel() == length ? x : pad_dim(flatten(x), 0, 0, 0, length - x.numel());
}

// The same memory, seen as elements of `dtype`.
Lazy reinterpret(const Lazy& x, ScalarType dtype) {
  if (x.dtype() == dtype) {
    return x;
  }
  if (c10::isComplexType(x.dtype())) {
    return reinterpret(stack({real(x), imag(x)}, -1), dtype);
  }
  if (x.is_bool()) {
    return reinterpret(x.to(c10::kByte), dtype);
  }
  if (dtype == c10::kBool) {
    return reinterpret(x, c10::kByte).to(dtype);
  }
  const auto in_rows = [](const Lazy& parts, int64_t width) {
    const int64_t rows = (parts.numel() + width - 1) / width;
    return reshape(with_length(parts, rows * width), {rows, width});
  };
  if (c10::isComplexType(dtype)) {
    const Lazy pairs = in_rows(reinterpret(x, c10::toRealValueType(dtype)), 2);
    return complex(select(pairs, 1, 0), select(pairs, 1, 1));
  }
  const int64_t ratio = bytes_each(dtype) / bytes_each(x.dtype());
  return bitcast(ratio > 1 ? in_rows(x, ratio) : x, dtype);
}

// The storage's elements in memory order, in some shape.
Lazy memory_of(const StorageContents& contents, ScalarType dtype, int64_t length) {
  if (!contents.value.defined()) {
    return zeros({length}, dtype);
  }
  const Lazy ordered =
      contents.order.empty() ? contents.value : permute(contents.value, contents.order);
  return with_length(reinterpret(ordered, dtype), length);
}

// A view that is a strided slice of the memory, once that is reshaped to `grid`.
struct ViewBox {
  Shape grid;
  Shape starts;
  Shape steps;
  Shape counts;

  Shape ends() const {
    Shape ends;
    for (size_t i = 0; i < grid.size(); ++i) {
      ends.push_back(starts[i] + (counts[i] - 1) * steps[i] + 1);
    }
    return ends;
  }

  bool is_solid() const {
    return std::ranges::all_of(steps, [](int64_t step) { return step == 1; });
  }
};

std::optional<ViewBox> find_box(const StridedView& view, IntArrayRef moving, int64_t length) {
  ViewBox box;
  int64_t outer_pitch = length;
  const auto add_axis = [&](int64_t stride, int64_t count) {
    const int64_t pitch = std::gcd(stride, outer_pitch);
    box.grid.push_back(outer_pitch / pitch);
    box.starts.push_back(view.offset % outer_pitch / pitch);
    box.steps.push_back(stride / pitch);
    box.counts.push_back(count);
    outer_pitch = pitch;
  };
  for (const int64_t dim : moving) {
    add_axis(view.strides[dim], view.sizes[dim]);
  }
  if (outer_pitch > 1) {
    add_axis(1, 1);
  }
  const bool fits = std::ranges::equal(box.ends(), box.grid, std::less_equal<>());
  return fits ? std::optional(std::move(box)) : std::nullopt;
}

// A loop that walks along a tensor that is already on the device, as one does with a data set or a
// replay buffer, must not compile for each position. So there the first start is an input.
bool start_is_input(const StorageContents& contents, const ViewBox& box) {
  return contents.value.defined() && contents.value.node()->kind == LazyNode::LazyKind::buffer &&
         box.is_solid() && !box.grid.empty() && box.counts[0] < box.grid[0];
}

Lazies start_values(const StorageContents& contents, const ViewBox& box, ScalarType dtype) {
  Lazies starts;
  for (const int64_t start : box.starts) {
    const bool is_input = starts.empty() && start_is_input(contents, box);
    starts.push_back(is_input ? input(start, dtype) : constant(start, dtype));
  }
  return starts;
}

Shape sizes_of(const StridedView& view, IntArrayRef dims) {
  Shape sizes;
  for (const int64_t dim : dims) {
    sizes.push_back(view.sizes[dim]);
  }
  return sizes;
}

// Each element's position in memory, with one dimension for each of `moving`.
Lazy positions_of(const StridedView& view, IntArrayRef moving) {
  const Shape shape = sizes_of(view, moving);
  Lazy positions = constant(view.offset, index_dtype(view));
  for (int64_t i = 0; i < std::ssize(moving); ++i) {
    positions = positions + iota(shape, i, index_dtype(view)) * view.strides[moving[i]];
  }
  return positions;
}

// From the moving dimensions in memory order to the view's own.
Lazy expand_to_view(const Lazy& compact, const StridedView& view, IntArrayRef moving) {
  Shape ascending(moving);
  std::ranges::sort(ascending);
  Shape order;
  for (const int64_t dim : ascending) {
    order.push_back(std::ranges::find(moving, dim) - moving.begin());
  }
  return broadcast_in_dim(permute(compact, order), view.sizes, ascending);
}

// The other way. Where the view repeats an element, the first is taken.
Lazy compact_from_view(const Lazy& value, const StridedView& view, IntArrayRef moving) {
  Shape ascending(moving);
  std::ranges::sort(ascending);
  Shape ends(view.sizes.size(), 1);
  Shape order;
  for (const int64_t dim : moving) {
    ends[dim] = view.sizes[dim];
    order.push_back(std::ranges::find(ascending, dim) - ascending.begin());
  }
  const Lazy distinct = slice(value, Shape(ends.size(), 0), ends);
  return permute(reshape(distinct, sizes_of(view, ascending)), order);
}

Lazy write_box(const Lazy& grid, const ViewBox& box, const Lazy& update, const Lazies& starts) {
  if (box.is_solid()) {
    return dynamic_update_slice(grid, update, starts);
  }
  Shape after = box.ends();
  Shape gaps = box.steps;
  for (size_t i = 0; i < after.size(); ++i) {
    after[i] = box.grid[i] - after[i];
    --gaps[i];
  }
  const Lazy written = pad(full(box.counts, true, c10::kBool), false, box.starts, after, gaps);
  return where(written, pad(update, 0, box.starts, after, gaps), grid);
}

}  // namespace

Lazy read_view(const StorageContents& contents, const StridedView& view) {
  const Lazy& held = contents.value;
  if (!held.defined() || std::ranges::count(view.sizes, 0) > 0) {
    return zeros(view.sizes, view.dtype);
  }
  if (held.dtype() == view.dtype && held.shape() == view.sizes &&
      covering_order(view) == contents.order) {
    return held;
  }

  const Lazy memory = memory_of(contents, view.dtype, capacity_of(view));
  const Shape moving = moving_dims(view);
  Lazy compact;
  if (const auto box = find_box(view, moving, memory.numel())) {
    const Lazy grid = reshape(memory, box->grid);
    compact =
        start_is_input(contents, *box)
            ? dynamic_slice(grid, start_values(contents, *box, index_dtype(view)), box->counts)
            : slice(grid, box->starts, box->ends(), box->steps);
    compact = reshape(compact, sizes_of(view, moving));
  } else {
    compact = take(flatten(memory), 0, positions_of(view, moving));
  }
  return expand_to_view(compact, view, moving);
}

StorageContents write_view(const StorageContents& contents, const StridedView& view,
                           const Lazy& value) {
  if (auto order = covering_order(view)) {
    return {value, std::move(*order)};
  }

  // Rounded up, so that a last partial element of another dtype survives.
  const int64_t length = (view.storage_bytes + bytes_each(view.dtype) - 1) / bytes_each(view.dtype);
  const Lazy memory = memory_of(contents, view.dtype, length);
  const Shape moving = moving_dims(view);
  const Lazy update = compact_from_view(value, view, moving);
  Lazy written;
  if (const auto box = find_box(view, moving, length)) {
    written = write_box(reshape(memory, box->grid), *box, reshape(update, box->counts),
                        start_values(contents, *box, index_dtype(view)));
  } else {
    written = scatter(flatten(memory), positions_of(view, moving), update,
                      {.inserted_window_dims = {0},
                       .scatter_dims_to_operand_dims = {0},
                       .index_vector_dim = update.rank()},
                      [](const Lazy& /*old*/, const Lazy& fresh) { return fresh; });
  }

  // The value keeps its shape, so that its old buffer can be donated and steps stay alike.
  written = reshape(written, memory.shape());
  if (contents.order.empty() || contents.value.dtype() != view.dtype ||
      contents.value.numel() != length) {
    return {written, {}};
  }
  Shape inverse(contents.order.size());
  for (int64_t i = 0; i < std::ssize(inverse); ++i) {
    inverse[contents.order[i]] = i;
  }
  return {permute(written, inverse), contents.order};
}

}  // namespace firesteel::detail::xla
