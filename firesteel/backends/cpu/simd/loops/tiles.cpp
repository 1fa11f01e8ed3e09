#include "firesteel/backends/cpu/simd/loops/tiles.h"

namespace FIRESTEEL_SIMD {
namespace {

constexpr hn::Rebind<uint8_t, FloatTag> kBytes;

void read_bools(const LoopTensor& tensor, const uint8_t* from, TileShape shape, float* to) {
  const int64_t stride = tensor.strides[0];
  const int64_t columns = shape.columns;
  shape.for_each_row(tensor, [=](int64_t outer, int64_t inner) FIRESTEEL_INLINE {
    int64_t i = 0;
    for (; stride == 1 && i + kLanes <= columns; i += kLanes) {
      const Ints bytes = hn::PromoteTo(kInts, hn::LoadU(kBytes, from + outer + i));
      store(to + inner + i, hn::ConvertTo(kFloats, hn::Min(bytes, hn::Set(kInts, 1))));
    }
    for (; stride == 0 && i < columns; i += kLanes) {
      store(to + inner + i, broadcast(from[outer] != 0 ? 1 : 0));
    }
    for (; i < columns; ++i) to[inner + i] = from[outer + i * stride] != 0 ? 1 : 0;
  });
}

void write_bools(const float* from, TileShape shape, const LoopTensor& tensor, uint8_t* to) {
  const int64_t stride = tensor.strides[0];
  const int64_t columns = shape.columns;
  shape.for_each_row(tensor, [=](int64_t outer, int64_t inner) FIRESTEEL_INLINE {
    int64_t i = 0;
    for (; stride == 1 && i + kLanes <= columns; i += kLanes) {
      const Ints whole = hn::ConvertTo(kInts, load(from + inner + i));
      hn::StoreU(hn::DemoteTo(kBytes, whole), kBytes, to + outer + i);
    }
    for (; i < columns; ++i) to[outer + i * stride] = from[inner + i] != 0 ? 1 : 0;
  });
}

// Where the tensor's rows follow one another, the tile is one long row.
TileShape with_rows_joined(TileShape shape, const LoopTensor& tensor) {
  if (tensor.strides[1] != shape.columns * tensor.strides[0]) return shape;
  return {shape.columns * shape.rows, 1, shape.planes};
}

}  // namespace

void read_tile(const LoopTensor& tensor, int64_t first, TileShape shape, float* to) {
  shape = with_rows_joined(shape, tensor);
  if (tensor.is_bool) {
    return read_bools(tensor, static_cast<const uint8_t*>(tensor.data) + first, shape, to);
  }
  const float* const from = static_cast<const float*>(tensor.data) + first;
  const int64_t columns = shape.columns;
  if (tensor.strides[0] == 0) {
    shape.for_each_row(tensor, [=](int64_t outer, int64_t inner) FIRESTEEL_INLINE {
      const Vec value = broadcast(from[outer]);
      for (int64_t i = 0; i < columns; i += kLanes) store(to + inner + i, value);
    });
  } else if (tensor.strides[0] == 1) {
    shape.for_each_row(tensor, [=](int64_t outer, int64_t inner) FIRESTEEL_INLINE {
      for_each_vector(columns,
                      [=](auto at) { store(to + inner + at.index, at.load(from + outer)); });
    });
  } else {
    for (int64_t plane = 0; plane < shape.planes; ++plane) {
      copy_matrix({from + plane * tensor.strides[2], tensor.strides[1], tensor.strides[0]},
                  shape.rows, columns, to + plane * shape.rows * columns, columns);
    }
  }
}

void write_tile(const float* from, TileShape shape, const LoopTensor& tensor, int64_t first) {
  shape = with_rows_joined(shape, tensor);
  if (tensor.is_bool) {
    return write_bools(from, shape, tensor, static_cast<uint8_t*>(tensor.data) + first);
  }
  float* const to = static_cast<float*>(tensor.data) + first;
  const int64_t stride = tensor.strides[0];
  const int64_t columns = shape.columns;
  if (stride == 1) {
    shape.for_each_row(tensor, [=](int64_t outer, int64_t inner) FIRESTEEL_INLINE {
      for_each_vector(columns,
                      [=](auto at) { at.store(to + outer, load(from + inner + at.index)); });
    });
  } else if (tensor.strides[1] == 1 && shape.rows > 1) {
    for (int64_t plane = 0; plane < shape.planes; ++plane) {
      copy_matrix({from + plane * shape.rows * columns, 1, columns}, columns, shape.rows,
                  to + plane * tensor.strides[2], stride);
    }
  } else {
    shape.for_each_row(tensor, [=](int64_t outer, int64_t inner) FIRESTEEL_INLINE {
      for (int64_t i = 0; i < columns; ++i) to[outer + i * stride] = from[inner + i];
    });
  }
}

}  // namespace FIRESTEEL_SIMD
