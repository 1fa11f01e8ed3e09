#pragma once

// A fused loop: a short program of elementwise operations, which runs over one *tile* of its
// tensors at a time, so that what lies between the operations stays in the first-level cache.
// As kernels.h, this holds plain data and no inline code.

#include <cstdint>

namespace firesteel::detail::cpu {

/// Of the operands a, b and c. A comparison gives 1 or 0.
enum class Operation : uint8_t {
  copy,
  add,
  subtract,
  multiply,
  multiply_add,  ///< a b + c
  maximum,
  minimum,
  less,
  less_equal,
  equal,
  not_equal,
  select,  ///< b where a is not 0, and c elsewhere
  abs,
  floor,
  round,
  relu,
  // In each `_backward`, a is the gradient and b what the forward pass saved.
  relu_backward,
  sigmoid_backward,
  tanh_backward,
  // From here on, an operation costs more than loading its result would.
  divide,
  sqrt,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  erf,
  tanh,
  sigmoid,
  silu,
  gelu,
  gelu_tanh,
  silu_backward,
  gelu_backward,
  gelu_tanh_backward,
};

/// How the values that fall on one element of a result are combined.
enum class Fold : uint8_t { none, sum, largest, smallest };

/// The operands are *slots*. The first slots of a loop are its registers, each of a tile's size.
/// Then come those that hold one number, and then those that point into a tensor.
struct Instruction {
  Operation operation;
  uint8_t out, a, b, c;
  /// A slot in a tensor, whose next tile is fetched meanwhile. Otherwise `out`.
  uint8_t ahead;
};

inline constexpr int kLoopAxes = 8;

/// A tensor that a loop reads or writes.
struct LoopTensor {
  enum class Route : uint8_t {
    in_place,  ///< A tile of it is contiguous floats, and its slot points there.
    uniform,   ///< It has one value for a whole tile.
    copied,    ///< A tile is copied to or from its slot.
  };

  void* data;
  int64_t strides[kLoopAxes];
  Route route;
  bool is_bool;
  uint8_t slot;

  // For a result that is folded. Its `size` elements are contiguous.
  Fold fold;
  int64_t size;
  double scale;
};

struct FusedLoop {
  static constexpr int kMostInstructions = 80;
  static constexpr int kMostTensors = 24;
  static constexpr int kMostConstants = 24;
  /// The registers have this many floats in all, and each leaves `kPadding` of them unused.
  static constexpr int64_t kRegisterFloats = 18'432;
  static constexpr int64_t kPadding = 16;
  static constexpr int64_t kLargestTile = 1024;

  /// The innermost axis comes first, and there are at least three.
  int axes;
  int64_t sizes[kLoopAxes];
  /// A tile's extent along the first three. It is above 1 only if the axis before is whole.
  int64_t tile[3];
  int64_t cycles;  ///< Of all the work, for each 16 elements.

  int registers;
  int uniforms;  ///< The first of these slots hold the constants.
  int constant_count;
  int instruction_count;
  int input_count;
  int tensor_count;
  const float* constants;
  const Instruction* instructions;
  const LoopTensor* tensors;  ///< The inputs, then the folded results, then the others.
};

/// One operation over contiguous floats. If it has one operand, `b` is `a`.
struct Elementwise {
  Operation operation;
  int64_t size;
  float* out;
  const float* a;
  const float* b;
};

}  // namespace firesteel::detail::cpu
