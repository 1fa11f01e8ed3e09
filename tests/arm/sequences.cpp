// Softmax, indices, attention, random numbers and recurrent layers.

#include <cmath>

#include "tests/arm/trial.h"

namespace firesteel::detail::cpu {
namespace {

void try_softmax(Trial& trial) {
  Softmax task{trial.size(40), 1 + trial.size(70), trial.flip() ? 1 : trial.size(20), trial.flip(),
               trial.flip()};
  const int64_t rows = task.rows * task.depth;
  const int64_t size = rows * task.columns;
  task.in = trial.floats(size);
  task.out = trial.floats(size);
  trial.run(&SequenceKernels::softmax, task);
  task.in = task.out;
  task.gradient = trial.floats(size);
  task.out = trial.floats(size);
  trial.run(&SequenceKernels::softmax, task);
  trial.run(
      &SequenceKernels::spread_over_classes,
      {task.rows, task.columns, task.depth, trial.array<int32_t>(rows + 16, 0, task.columns - 1),
       trial.floats(rows), task.logarithm ? task.in : nullptr, trial.floats(size)});
}

void try_picking(Trial& trial) {
  Picking task{trial.size(5), trial.size(30), trial.size(30), trial.size(40), trial.flip()};
  const int64_t picked = task.outer * task.count * task.inner;
  const int64_t all = task.outer * task.entries * task.inner;
  task.indices =
      trial.array<int64_t>(task.is_by_element ? picked : task.count, 0, task.entries - 1);
  task.in = trial.floats(all);
  task.out = trial.floats(picked);
  trial.run(&SequenceKernels::pick, task);
  task.padding = trial.between(-1, 0);
  task.in = task.out;
  task.start = trial.maybe_floats(all);
  task.out = trial.floats(all);
  trial.run(&SequenceKernels::add_at, task);
}

void try_attention(Trial& trial) {
  const int64_t key_heads = trial.size(2);
  Attention task{.batch = trial.size(2),
                 .heads = key_heads * trial.size(3),
                 .key_heads = key_heads,
                 .queries = 1 + trial.size(90),
                 .keys = 1 + trial.size(90),
                 .width = trial.size(40),
                 .scale = 0.7F,
                 .causal = trial.flip()};
  const auto heads = [&](int64_t count, int64_t length, int64_t width) {
    const int64_t size = count * length * width;
    return Attention::Heads{trial.floats(task.batch * size), size, width, count * width};
  };
  for (auto* tensor : {&task.query, &task.out, &task.out_gradient, &task.query_gradient}) {
    *tensor = heads(task.heads, task.queries, task.width);
  }
  for (auto* tensor : {&task.key, &task.value, &task.key_gradient, &task.value_gradient}) {
    *tensor = heads(key_heads, task.keys, task.width);
  }
  task.log_sum = heads(task.heads, task.queries, 1);
  if (!task.causal && trial.flip()) {
    const int64_t rows = trial.flip() ? task.queries : 1;
    task.mask = {trial.floats(task.batch * rows * task.keys), rows * task.keys, 0,
                 rows == 1 ? 0 : task.keys};
    task.mask.data[task.keys - 1] = -INFINITY;
    task.mask_key_stride = 1;
  }
  if (trial.flip()) {
    const int64_t pairs = task.batch * task.heads * task.queries * task.keys;
    task.kept = trial.array<uint8_t>((pairs + 7) / 8 + 8, 0, 255);
    task.kept_factor = 2;
    task.share = heads(task.heads, task.queries, 1);
  }
  trial.run(&SequenceKernels::attend, task);
  trial.run(&SequenceKernels::attend_backward, task);
}

void try_random_numbers(Trial& trial) {
  Twister twister{.used = trial.between(1, Twister::kWords)};
  for (uint32_t& word : twister.words) word = trial.between(0, UINT32_MAX);
  const int64_t size = trial.size(3000);
  std::vector<uint8_t> bits((size + 7) / 8 + 8);
  trial.run(&SequenceKernels::draw_mask, {&twister, size, 0.7, nullptr, bits.data()});
  trial.run(&SequenceKernels::draw_mask, {&twister, size, 0.3, trial.floats(size)});
  trial.run(&SequenceKernels::draw_uniform, {&twister, size, 0, trial.floats(size)});
  float* const unpacked = trial.floats(size);  // The bits after the last have no meaning.
  for (int64_t i = 0; i < size; ++i) unpacked[i] = bits[i / 8] >> i % 8 & 1;
}

void try_recurrence(Trial& trial) {
  std::vector<int64_t> starts{0, trial.size(20)};
  for (int64_t rows = starts[1], more = trial.between(0, 4); more > 0; --more) {
    rows = trial.flip() ? rows : trial.between(1, rows);
    starts.push_back(starts.back() + rows);
  }
  Recurrence task{.kind = static_cast<CellKind>(trial.between(0, 3)),
                  .steps = std::ssize(starts) - 1,
                  .starts = starts.data(),
                  .batch = starts[1],
                  .width = trial.size(50),
                  .reverse = trial.flip()};
  const bool is_lstm = task.kind == CellKind::lstm;
  const bool is_gru = task.kind == CellKind::gru;
  const int64_t gates = is_lstm ? 4 : is_gru ? 3 : 1;
  const int64_t state = task.batch * task.width;
  const int64_t states = starts.back() * task.width;
  task.weight = trial.floats(gates * task.width * task.width);
  task.gates = trial.floats(gates * states);
  task.inner = gates > 1 ? trial.floats(states) : nullptr;
  task.previous = trial.floats(states);
  task.first_cell = is_lstm ? trial.floats(state) : nullptr;
  task.first_hidden = trial.floats(state);
  task.bias = trial.maybe_floats(gates * task.width);
  task.out = trial.floats(states);
  task.last_hidden = trial.floats(state);
  task.last_cell = is_lstm ? trial.floats(state) : nullptr;
  trial.run(&SequenceKernels::recur, task);
  task.out_gradient = trial.maybe_floats(states);
  task.gate_gradient = trial.floats(gates * states);
  task.hidden_gate_gradient = is_gru ? trial.floats(gates * states) : task.gate_gradient;
  task.hidden_gradient = trial.floats(state);
  task.cell_gradient = is_lstm ? trial.floats(state) : nullptr;
  trial.run(&SequenceKernels::recur_backward, task);
}

}  // namespace

std::vector<TrialKind> sequence_trials() {
  return {{"softmax", try_softmax},
          {"picking", try_picking},
          {"attention", try_attention},
          {"random_numbers", try_random_numbers},
          {"recurrence", try_recurrence}};
}

}  // namespace firesteel::detail::cpu
