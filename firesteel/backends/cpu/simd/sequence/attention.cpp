// The scores of one block of queries exist at a time, and the backward pass computes them again.

#include "firesteel/backends/cpu/simd/sequence/sequence.h"

namespace FIRESTEEL_SIMD {
namespace {

struct Rows {
  float* data;
  int64_t stride;

  float* operator[](int64_t row) const { return data + row * stride; }
  Matrix plain() const { return {data, stride, 1}; }
  Matrix transposed() const { return {data, 1, stride}; }
};

/// Some queries of one head, and the keys that they can see.
struct Block {
  const Attention& task;
  int64_t head;
  int64_t first;
  int64_t queries;
  int64_t keys;
  Rows scores;
  Rows spare;

  Rows of_keys(const Attention::Heads& heads) const {
    return {
        heads.data + head / task.heads * heads.batch_stride + head % task.heads * heads.head_stride,
        heads.stride};
  }
  Rows of_queries(const Attention::Heads& heads) const {
    return {of_keys(heads)[first], heads.stride};
  }
  int64_t seen_by(int64_t query) const { return task.causal ? min(keys, first + query + 1) : keys; }

  /// The dot product of each query's row with each key's.
  void pair_up(const Attention::Heads& a, const Attention::Heads& b, Rows out) const {
    multiply_here({queries, keys, task.width, of_queries(a).plain(), of_keys(b).transposed(),
                   out.data, out.stride});
  }
  /// For each query, the sum of the keys' rows of `from` with these weights.
  void mix_keys(Rows weights, const Attention::Heads& from, const Attention::Heads& to) const {
    multiply_here({queries, task.width, keys, weights.plain(), of_keys(from).plain(),
                   of_queries(to).data, to.stride});
  }
  /// The other way round, and added to `to`.
  void add_queries(Rows weights, const Attention::Heads& from, const Attention::Heads& to) const {
    multiply_here({keys, task.width, queries, weights.transposed(), of_queries(from).plain(),
                   of_keys(to).data, to.stride, nullptr, of_keys(to).data});
  }
};

template <class F>
void for_each_block(const Attention& task, const F& visit) {
  const int64_t heads = task.batch * task.heads;
  const int shares =
      shares_for(cycles_of_products(2 * heads * task.queries * task.keys * task.width));
  // A small block skips more of what a causal mask hides, and a large one copies the keys less.
  const int64_t most = task.causal && task.keys <= 128 ? 32 : 96;
  const int64_t stride = whole_vectors(task.keys);
  const Scratch memory(2 * shares * most * stride);
  for_each_share(shares, [&](int share) {
    const Rows scores{memory.data + 2 * share * most * stride, stride};
    const auto [begin, end] = part_of(heads, share, shares);
    for (int64_t head = begin; head < end; ++head) {
      for (int64_t first = 0; first < task.queries; first += most) {
        const int64_t queries = min(most, task.queries - first);
        const int64_t keys = task.causal ? min(task.keys, first + queries) : task.keys;
        const Block block{task, head, first, queries, keys, scores, {scores[most], stride}};
        block.pair_up(task.query, task.key, scores);
        visit(block);
      }
    }
  });
}

/// Sets `row` to `value(at)` as far as a query sees, and to 0 from there to the last key.
template <class F>
FIRESTEEL_INLINE inline void set_row(float* row, int64_t seen, int64_t keys, const F& value) {
  for_each_vector(seen, [&](auto at) { store(row + at.index, at.inside(value(at))); });
  for (int64_t i = whole_vectors(seen); i < keys; i += kLanes) store(row + i, zeros());
}

}  // namespace

/// A score times the scale, rounded by itself. Fused with the subtraction of the row's largest,
/// which was rounded, it would leave that rounding error, and for scores near 1e9 that overflows
/// `exp`. The compiler can fuse only one addition with a product, and the 0 takes that place.
FIRESTEEL_INLINE inline Vec scaled(Vec score, float scale) { return score * scale + 0; }

void attend(const Attention& task) {
  const float scale = task.scale;
  for_each_block(task, [&](const Block& block) {
    const Rows log_sums = block.of_queries(task.log_sum);
    float* const sums = block.spare.data;
    for (int64_t i = 0; i < block.queries; ++i) {
      *log_sums[i] = scale * largest_of(block.scores[i], block.seen_by(i));
    }
    for (int64_t i = 0; i < block.queries; ++i) {
      float* const row = block.scores[i];
      const float largest = *log_sums[i];
      Vec sum = zeros();
      set_row(row, block.seen_by(i), block.keys, [&](auto at) {
        const Vec weight = exp(scaled(at.load(row), scale) - largest);
        sum += at.inside(weight);
        return weight;
      });
      sums[i] = sum_of_lanes(sum);
    }
    block.mix_keys(block.scores, task.value, task.out);
    const Rows out = block.of_queries(task.out);
    for (int64_t i = 0; i < block.queries; ++i) {
      const float share = 1 / sums[i];
      for_each_vector(task.width, [&](auto at) { at.store(out[i], at.load(out[i]) * share); });
      *log_sums[i] += __builtin_logf(sums[i]);
    }
  });
}

void attend_backward(const Attention& task) {
  const float scale = task.scale;
  for_each_block(task, [&](const Block& block) {
    if (block.first == 0) {
      const Rows keys = block.of_keys(task.key_gradient);
      const Rows values = block.of_keys(task.value_gradient);
      for (int64_t i = 0; i < task.keys; ++i) {
        fill(keys[i], task.width, 0);
        fill(values[i], task.width, 0);
      }
    }
    const Rows weights = block.scores;
    const Rows gradients = block.spare;
    block.pair_up(task.out_gradient, task.value, gradients);
    const Rows out = block.of_queries(task.out);
    const Rows out_gradient = block.of_queries(task.out_gradient);
    const Rows log_sums = block.of_queries(task.log_sum);
    for (int64_t i = 0; i < block.queries; ++i) {
      const float log_sum = *log_sums[i];
      const float mean =
          sum_over(task.width, [&](auto at) { return at.load(out[i]) * at.load(out_gradient[i]); });
      set_row(weights[i], block.seen_by(i), block.keys,
              [&](auto at) { return exp(scaled(at.load(weights[i]), scale) - log_sum); });
      set_row(gradients[i], block.seen_by(i), block.keys, [&](auto at) {
        return at.load(weights[i]) * (at.load(gradients[i]) - mean) * scale;
      });
    }
    block.add_queries(weights, task.out_gradient, task.value_gradient);
    block.add_queries(gradients, task.query, task.key_gradient);
    block.mix_keys(gradients, task.key, task.query_gradient);
  });
}

}  // namespace FIRESTEEL_SIMD
