#pragma once

// The kernels for sequences. As kernels.h, this holds plain data and no inline code.

#include <cstdint>

namespace firesteel::detail::cpu {

/// Over the middle axis of contiguous `rows` x `columns` x `depth`.
struct Softmax {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  bool logarithm;
  bool is_safe;           ///< Whether a row of -inf gives 0, and not NaN.
  const float* in;        ///< For the backward pass, the forward pass's result.
  const float* gradient;  ///< Null for the forward pass.
  float* out;
};

/// The gradient of a loss that picks one class from each softmax, in the layout of `Softmax`.
struct PickedClasses {
  int64_t rows;
  int64_t columns;
  int64_t depth;
  const int32_t* targets;  ///< One for each softmax, as of the gradients, and 16 to spare.
  const float* gradients;
  /// The result of `log_softmax`, to go back through that too. Otherwise null.
  const float* logarithms;
  float* out;
};

/// Picks `count` of the `entries` along the middle axis of contiguous floats, or adds to them.
struct Picking {
  int64_t outer;
  int64_t entries;
  int64_t count;
  int64_t inner;
  bool is_by_element;  ///< Whether each picked element has an index, and not each place of `count`.
  int64_t padding = -1;  ///< The entry to which nothing is added.
  const int64_t* indices;
  const float* in;
  const float* start;  ///< What is added to, or null for zeros. It may be `out`.
  float* out;
};

struct Attention {
  /// A tensor of batch, head, position and a contiguous last axis.
  struct Heads {
    float* data;
    int64_t batch_stride;
    int64_t head_stride;
    int64_t stride;
  };
  int64_t batch;
  int64_t heads;
  int64_t key_heads;  ///< Each serves as many neighbouring heads of queries.
  int64_t queries;
  int64_t keys;
  int64_t width;
  float scale;
  bool causal;
  Heads query, key, value, out, log_sum;
  Heads out_gradient, query_gradient, key_gradient, value_gradient;
  Heads mask;  ///< If it has data, that is added to the scores.
  int64_t mask_key_stride;
  /// For dropout, a bit for each weight and 8 more bytes. Otherwise null.
  const uint8_t* kept;
  float kept_factor = 1;
  /// With dropout, a weight is `exp(score - log_sum) * share`. That stays exact where the scores
  /// are so large that a true logarithm of the sum would be rounded to the largest of them.
  Heads share;
};

/// A Mersenne Twister, and how many of its words have been used.
struct Twister {
  static constexpr int64_t kWords = 624;
  uint32_t words[kWords];
  int64_t used;
};

/// Draws numbers from 0 to 1, or with `probability` those of a random mask.
struct RandomFill {
  Twister* twister;
  int64_t size;
  double probability;
  float* out;
  uint8_t* bits;  ///< Takes the mask if `out` is null. It has 8 bytes to spare.
};

enum class CellKind : uint8_t { lstm, gru, tanh, relu };

/// One direction of a recurrent layer, on contiguous tensors. Those for all steps are packed: a
/// step has a row for each sample that lasts so long, and the longer samples come first.
struct Recurrence {
  CellKind kind;
  int64_t steps;
  const int64_t* starts;  ///< Each step's first row, and then the number of rows.
  int64_t batch;
  int64_t width;
  bool reverse;
  const float* weight;  ///< For the hidden state.
  /// Comes with the input's part of each gate, and is left with the gates' values.
  float* gates;
  /// For each step, an LSTM's new cell, or the hidden state's part of a GRU's last gate.
  float* inner;
  float* previous;  ///< For each step, the hidden state that it starts from.
  const float* first_cell;

  const float* first_hidden;
  const float* bias;  ///< For the hidden state, or null.
  float* out;
  float* last_hidden;
  float* last_cell;

  const float* out_gradient;    ///< Null stands for zeros.
  float* gate_gradient;         ///< Of the input's part of the gates.
  float* hidden_gate_gradient;  ///< Of the hidden state's part, which differs only in a GRU.
  // These come with the gradient of the last state, and are left with that of the first.
  float* hidden_gradient;
  float* cell_gradient;
};

struct SequenceKernels {
  void (*softmax)(const Softmax&);
  void (*spread_over_classes)(const PickedClasses&);
  void (*pick)(const Picking&);
  void (*add_at)(const Picking&);
  void (*attend)(const Attention&);
  void (*attend_backward)(const Attention&);
  void (*draw_uniform)(const RandomFill&);
  void (*draw_mask)(const RandomFill&);
  void (*recur)(const Recurrence&);
  void (*recur_backward)(const Recurrence&);
};

}  // namespace firesteel::detail::cpu
