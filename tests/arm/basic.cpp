// Products, copies, layer norm and the optimizer.

#include "tests/arm/trial.h"

namespace firesteel::detail::cpu {
namespace {

Matrix stack_of(Trial& trial, int64_t count, int64_t rows, int64_t columns) {
  const float* const data = trial.floats(count * rows * columns);
  return trial.flip() ? Matrix{data, columns, 1} : Matrix{data, 1, rows};
}

Product products_of(Trial& trial, int64_t count, int64_t most) {
  Product task{trial.size(most), trial.size(most), trial.size(4 * most)};
  task.a = stack_of(trial, count, task.rows, task.depth);
  task.b = stack_of(trial, count, task.depth, task.columns);
  task.out = trial.floats(count * task.rows * task.columns);
  task.out_stride = task.columns;
  return task;
}

void try_product(Trial& trial) {
  Product task = products_of(trial, 1, 140);
  task.bias = trial.maybe_floats(task.columns);
  task.addend = trial.flip() ? task.out : trial.maybe_floats(task.rows * task.columns);
  task.gate = trial.maybe_floats(task.rows * task.columns);
  task.relu = task.gate == nullptr && trial.flip();
  trial.run(&Kernels::multiply, task);
}

void try_stacks(Trial& trial) {
  const int64_t count = trial.size(7);
  const Product first = products_of(trial, count, 40);
  trial.run(&Kernels::multiply_stacks,
            {first, count, first.rows * first.depth, first.depth * first.columns});
}

void try_copy(Trial& trial) {
  const int64_t rows = trial.size(50);
  const int64_t columns = trial.size(50);
  const int64_t outer = trial.size(3);
  const int64_t inner = trial.size(3);
  const int64_t size = rows * columns;
  const Matrix from = stack_of(trial, outer * inner, rows, columns);
  trial.run(&Kernels::copy, {{{}, {outer, inner * size, size}, {inner, size, outer * size}},
                             {rows, from.row_stride, columns},
                             {columns, from.column_stride, 1},
                             from.data,
                             trial.floats(outer * inner * size)});
}

void try_layer_norm(Trial& trial) {
  const int64_t rows = trial.size(60);
  const int64_t columns = 3 + trial.size(150);
  const Normalization task{.rows = rows,
                           .columns = columns,
                           .in = trial.floats(rows * columns),
                           .weight = trial.maybe_floats(columns),
                           .mean = trial.floats(rows),
                           .inverse_deviation = trial.floats(rows),
                           .bias = trial.maybe_floats(columns),
                           .out = trial.floats(rows * columns),
                           .epsilon = 1e-5,
                           .out_gradient = trial.floats(rows * columns),
                           .in_gradient = trial.maybe_floats(rows * columns),
                           .weight_gradient = trial.maybe_floats(columns),
                           .bias_gradient = trial.maybe_floats(columns)};
  trial.run(&Kernels::layer_norm, task);
  trial.run(&Kernels::layer_norm_backward, task);
}

void try_adam(Trial& trial) {
  std::vector<AdamParameter> parameters(trial.size(6));
  for (AdamParameter& parameter : parameters) {
    const int64_t size = trial.size(300);
    parameter = {.size = size,
                 .values = trial.floats(size),
                 .gradient = trial.floats(size),
                 .mean = trial.floats(size),
                 .square = trial.array<float>(size, 1, 3),
                 .step_size = 0.5F,
                 .inverse_correction = 2};
  }
  const bool shrinks = trial.flip();
  trial.run(&Kernels::adam, {parameters.data(), std::ssize(parameters), 0.9, 0.99, 1e-8F,
                             shrinks ? 0.9F : 1, shrinks ? 0 : 0.1F});
}

}  // namespace

std::vector<TrialKind> basic_trials() {
  return {{"product", try_product},
          {"stacks", try_stacks},
          {"copy", try_copy},
          {"layer_norm", try_layer_norm},
          {"adam", try_adam}};
}

}  // namespace firesteel::detail::cpu
