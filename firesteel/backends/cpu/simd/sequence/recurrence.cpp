// A recurrent layer, with its weight packed once for all steps. Each thread takes some samples
// through all steps. If there are too few for that, the threads share the units of each step.

#include "firesteel/backends/cpu/simd/sequence/cells.h"

namespace FIRESTEEL_SIMD {
namespace {

/// The right-hand side of a product that is used in every step.
class PackedWeight {
 public:
  PackedWeight(Matrix weight, int64_t depth, int64_t columns, bool packs)
      : weight_(weight), depth_(depth), panels_(packs ? depth * whole_vectors(columns) : 0) {
    if (panels_.data == nullptr) return;
    const int64_t count = ceil_div(columns, kPanelWidth);
    for_each_index(count, shares_for_pass(depth * columns, 4), [&](int64_t i) {
      const int64_t width = min(kPanelWidth, columns - i * kPanelWidth);
      float* const panel = panels_.data + i * kPanelWidth * depth;
      if (width % kLanes != 0) fill(panel, depth * whole_vectors(width), 0);
      copy_matrix(from(i * kPanelWidth), depth, width, panel, whole_vectors(width));
    });
  }

  /// Does `product` with these columns of the weight for its `b`. They begin at a panel.
  void multiply(Product product, Range columns) const {
    product.depth = depth_;
    const int64_t most = panels_.data != nullptr ? kPanelWidth : columns.end - columns.begin;
    for (int64_t first = columns.begin; first < columns.end; first += most) {
      Product part = product;
      part.columns = min(most, columns.end - first);
      part.out += first;
      if (part.addend != nullptr) part.addend += first;
      if (part.bias != nullptr) part.bias += first;
      if (panels_.data != nullptr) {
        part.b = {panels_.data + first * depth_, whole_vectors(part.columns), 1};
        multiply_panel(part);
      } else {
        part.b = from(first);
        multiply_here(part);
      }
    }
  }

 private:
  Matrix from(int64_t column) const {
    return {weight_.data + column * weight_.column_stride, weight_.row_stride,
            weight_.column_stride};
  }

  Matrix weight_;
  int64_t depth_;
  Scratch panels_;
};

/// The rows of the step that the forward pass takes in that turn. Empty if there is no such turn.
Range rows_of_turn(const Recurrence& task, int64_t turn) {
  if (turn < 0 || turn >= task.steps) return {0, 0};
  const int64_t step = task.reverse ? task.steps - 1 - turn : turn;
  return {task.starts[step], task.starts[step + 1]};
}

bool has_sample(Range rows, int64_t sample) { return rows.begin + sample < rows.end; }

/// Where that share's samples begin, so that all shares have about as many rows.
int64_t first_sample_of(const Recurrence& task, int share, int shares) {
  int64_t sample = 0;
  for (int64_t rows = 0, length = task.steps; rows * shares < task.starts[task.steps] * share;) {
    while (task.starts[length] - task.starts[length - 1] <= sample) --length;
    rows += length;
    ++sample;
  }
  return sample;
}

/// Calls `product(turn, samples, columns)` and then `cells(turn, samples)` for each turn. The
/// backward pass takes both the turns and the two calls in the other order.
template <class Multiply, class Cells>
void run_turns(const Recurrence& task, int64_t columns, bool backward, const Multiply& product,
               const Cells& cells) {
  const auto all_turns = [&](Range own, const auto& multiply) {
    for (int64_t i = 0; i < task.steps; ++i) {
      const int64_t turn = backward ? task.steps - 1 - i : i;
      const Range rows = rows_of_turn(task, turn);
      const Range samples{own.begin, min(own.end, rows.end - rows.begin)};
      if (samples.begin >= samples.end) continue;
      if (backward) cells(turn, samples);
      multiply(turn, samples);
      if (!backward) cells(turn, samples);
    }
  };
  // With fewer samples than this, a thread's time goes into reading the weight.
  constexpr int64_t kFewSamples = 4;
  const int64_t weights = gate_count(task.kind) * task.width * (task.width + 16);
  const int64_t cycles = cycles_of_products(max(task.batch, kFewSamples) * weights);
  const int by_column = static_cast<int>(min(shares_for(cycles), ceil_div(columns, kPanelWidth)));
  if (by_column > 1 && task.batch < kFewSamples * by_column) {
    return all_turns({0, task.batch}, [&](int64_t turn, Range samples) {
      for_each_share(by_column, [&](int share) {
        product(turn, samples, part_of(columns, share, by_column, kPanelWidth));
      });
    });
  }
  const int shares = static_cast<int>(min(shares_for(task.steps * cycles), task.batch));
  for_each_share(shares, [&](int share) {
    all_turns({first_sample_of(task, share, shares), first_sample_of(task, share + 1, shares)},
              [&](int64_t turn, Range samples) { product(turn, samples, Range{0, columns}); });
  });
}

CellRows cell_rows(const Recurrence& task, int64_t turn, int64_t sample) {
  const int64_t width = task.width;
  const int64_t row = rows_of_turn(task, turn).begin + sample;
  CellRows rows{.width = width,
                .gates = task.gates + row * gate_count(task.kind) * width,
                .previous = task.previous + row * width};
  if (task.inner != nullptr) rows.inner = task.inner + row * width;
  if (task.kind == CellKind::lstm) {
    const Range before = rows_of_turn(task, turn - 1);
    rows.cell = has_sample(before, sample) ? task.inner + (before.begin + sample) * width
                                           : task.first_cell + sample * width;
  }
  return rows;
}

void copy_first_hidden(const Recurrence& task) {
  for (int64_t turn = 0, sample = 0; sample < task.batch; ++turn) {
    for (const Range rows = rows_of_turn(task, turn); has_sample(rows, sample); ++sample) {
      copy_floats(task.first_hidden + sample * task.width, task.width,
                  task.previous + (rows.begin + sample) * task.width);
    }
  }
}

}  // namespace

void recur(const Recurrence& task) {
  const int64_t width = task.width;
  const int64_t columns = gate_count(task.kind) * width;
  // For one or two samples, dot products with the weight's long rows are faster.
  const bool packs = task.steps > 1 && (task.batch > 2 || width < 16 * kLanes);
  const PackedWeight weight({task.weight, 1, width}, width, columns, packs);
  const Scratch hidden_parts(task.batch * columns);
  copy_first_hidden(task);
  const auto product = [&](int64_t turn, Range samples, Range part) {
    weight.multiply({.rows = samples.end - samples.begin,
                     .a = {cell_rows(task, turn, samples.begin).previous, width, 1},
                     .out = hidden_parts.data + samples.begin * columns,
                     .out_stride = columns,
                     .bias = task.bias},
                    part);
  };
  run_turns(task, columns, false, product, [&](int64_t turn, Range samples) {
    const Range next = rows_of_turn(task, turn + 1);
    for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
      const CellRows rows = cell_rows(task, turn, sample);
      float* const out = task.out + (rows_of_turn(task, turn).begin + sample) * width;
      step_cell(task.kind, rows, hidden_parts.data + sample * columns, out);
      if (has_sample(next, sample)) {
        copy_floats(out, width, task.previous + (next.begin + sample) * width);
        continue;
      }
      copy_floats(out, width, task.last_hidden + sample * width);
      if (task.last_cell != nullptr)
        copy_floats(rows.inner, width, task.last_cell + sample * width);
    }
  });
}

void recur_backward(const Recurrence& task) {
  const int64_t width = task.width;
  const int64_t columns = gate_count(task.kind) * width;
  const PackedWeight weight({task.weight, width, 1}, columns, width, task.steps > 1);
  const auto product = [&](int64_t turn, Range samples, Range part) {
    const int64_t row = rows_of_turn(task, turn).begin + samples.begin;
    float* const hidden = task.hidden_gradient + samples.begin * width;
    weight.multiply({.rows = samples.end - samples.begin,
                     .a = {task.hidden_gate_gradient + row * columns, columns, 1},
                     .out = hidden,
                     .out_stride = width,
                     .addend = task.kind == CellKind::gru ? hidden : nullptr},
                    part);
  };
  run_turns(task, width, true, product, [&](int64_t turn, Range samples) {
    for (int64_t sample = samples.begin; sample < samples.end; ++sample) {
      const int64_t row = rows_of_turn(task, turn).begin + sample;
      const CellGradients gradients{
          .out = task.out_gradient == nullptr ? nullptr : task.out_gradient + row * width,
          .hidden = task.hidden_gradient + sample * width,
          .cell = task.cell_gradient == nullptr ? nullptr : task.cell_gradient + sample * width,
          .gates = task.gate_gradient + row * columns,
          .hidden_gates = task.hidden_gate_gradient + row * columns};
      step_cell_back(task.kind, cell_rows(task, turn, sample), gradients);
    }
  });
}

}  // namespace FIRESTEEL_SIMD
