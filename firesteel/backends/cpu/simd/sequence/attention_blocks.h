#pragma once

// Attention takes a strip of queries and a run of keys at a time. A row of its scores belongs to a
// key, and has a lane for each query. So no sum or maximum goes across lanes, keys and values are
// never transposed, and heads may have any width. The backward pass computes the scores again.

#include "firesteel/backends/cpu/simd/sequence/sequence.h"
#include "firesteel/backends/cpu/simd/sequence/strips.h"

namespace FIRESTEEL_SIMD {

/// The most keys of a run. Their scores stay in the first-level cache.
inline constexpr int64_t kRunOfKeys = 96;

struct HeadRows {
  float* data;
  int64_t stride;

  float* operator[](int64_t row) const { return data + row * stride; }
  Matrix from(int64_t row) const { return {data + row * stride, stride, 1}; }
  Matrix transposed_from(int64_t row) const { return {data + row * stride, 1, stride}; }
};

/// Some queries of one head. The strips of all heads are numbered, those of one head of keys in a
/// row.
struct QueryStrip {
  static int64_t count_in_head(const Attention& task) {
    return ceil_div(task.queries, kStripWidth);
  }
  static int64_t count_in(const Attention& task) {
    return task.batch * task.heads * count_in_head(task);
  }
  static int64_t count_for_key_head(const Attention& task) {
    return task.heads / task.key_heads * count_in_head(task);
  }

  QueryStrip(const Attention& task, int64_t number) : task(task), ahead(task.width) {
    const int64_t strips = count_in_head(task);
    const int64_t turn = number % strips;
    sample = number / strips / task.heads;
    head = number / strips % task.heads;
    key_head = head / (task.heads / task.key_heads);
    // Late strips alternate with early ones, so that a causal mask leaves each thread as much.
    first = (turn % 2 == 0 ? strips - 1 - turn / 2 : turn / 2) * kStripWidth;
    queries = min(kStripWidth, task.queries - first);
    keys = task.causal ? min(task.keys, first + queries) : task.keys;
  }

  HeadRows of_keys(const Attention::Heads& heads) const {
    return {heads.data + sample * heads.batch_stride + key_head * heads.head_stride, heads.stride};
  }
  HeadRows of_queries(const Attention::Heads& heads) const {
    return {
        heads.data + sample * heads.batch_stride + head * heads.head_stride + first * heads.stride,
        heads.stride};
  }

  /// Has this strip's products fetch the rows of the next strip, and their part of the next head of
  /// keys. `number` is this strip's, and `end` is that after the thread's last.
  template <int kCount>
  void look_ahead(int64_t number, int64_t end, const Attention::Heads* const (&of_query)[kCount],
                  const Attention::Heads* const (&of_key)[kCount]) const {
    const int64_t together = count_for_key_head(task);
    if (const int64_t later = (number / together + 1) * together; later < end) {
      const QueryStrip next(task, later);
      const int64_t most = ceil_div(task.keys, together);
      const int64_t key = min(task.keys, number % together * most);
      for (const Attention::Heads* heads : of_key) {
        ahead.add(next.of_keys(*heads)[key], min(most, task.keys - key), heads->stride);
      }
    }
    if (number + 1 == end) return;
    const QueryStrip next(task, number + 1);
    for (const Attention::Heads* heads : of_query) {
      ahead.add(next.of_queries(*heads).data, next.queries, heads->stride);
    }
  }

  /// All rows of keys or values, copied to `room` if they lie apart and so would crowd the cache.
  HeadRows gathered(const Attention::Heads& heads, float* room) const {
    const HeadRows rows = of_keys(heads);
    if (rows.stride == task.width) return rows;
    copy_matrix(rows.from(0), task.keys, task.width, room, task.width);
    return {room, task.width};
  }

  /// Puts each query's row into a lane of `strip`, and 0 into the other lanes.
  void to_lanes(HeadRows rows, float* strip) const {
    if (queries < kStripWidth) fill(strip, task.width * kStripWidth, 0);
    copy_matrix(rows.transposed_from(0), task.width, queries, strip, kStripWidth);
  }
  void from_lanes(const float* strip, HeadRows rows) const {
    copy_matrix({strip, 1, kStripWidth}, queries, task.width, rows.data, rows.stride);
  }

  /// As `to_lanes`, times the scale.
  void scaled_to_lanes(HeadRows rows, float* strip) const {
    to_lanes(rows, strip);
    const float scale = task.scale;
    for_each_vector(task.width * kStripWidth,
                    [=](auto at) { at.store(strip, at.load(strip) * scale); });
  }

  template <class F>
  FIRESTEEL_INLINE void for_each_run(const F& visit) const {
    for (int64_t key = 0; key < keys; key += kRunOfKeys) {
      visit(Range{key, min(keys, key + kRunOfKeys)});
    }
  }

  /// For each key of the run, the dot products of its row with the lanes of `strip`.
  template <int kVectors>
  void pair_up(HeadRows rows, Range run, const float* strip, float* out, bool adds) const {
    multiply_strip<kVectors>(
        {run.end - run.begin, task.width, rows.from(run.begin), strip, out, kStripWidth, adds},
        ahead);
  }

  /// Adds the run's rows to each lane of `strip`, with that lane's weights. The first run sets it.
  template <int kVectors>
  void mix(HeadRows rows, Range run, const float* weights, float* strip) const {
    multiply_strip<kVectors>({task.width, run.end - run.begin, rows.transposed_from(run.begin),
                              weights, strip, kStripWidth, run.begin > 0},
                             ahead);
  }

  template <int kVectors>
  void score(HeadRows key_rows, Range run, const float* scaled_queries, float* scores) const {
    if (task.mask.data != nullptr) copy_mask(run, scores);
    pair_up<kVectors>(key_rows, run, scaled_queries, scores, task.mask.data != nullptr);
    for (int64_t key = max(run.begin, first + 1); task.causal && key < run.end; ++key) {
      float* const row = scores + (key - run.begin) * kStripWidth;
      const Vec hidden = broadcast(static_cast<float>(key - first));
      for (int i = 0; i < kVectors; ++i) {
        const Whole at{i * kLanes};
        const Vec query = hn::Iota(kFloats, 0) + static_cast<float>(at.index);
        at.store(row, select(query < hidden, broadcast(-kInfinity), at.load(row)));
      }
    }
  }

  /// Calls `visit(row, is_kept)` for each key of the run, where `row` is the place of its vector at
  /// `lane` in a strip, and `is_kept` says which of those weights dropout keeps.
  template <class F>
  FIRESTEEL_INLINE void for_each_kept(Range run, int64_t lane, const F& visit) const {
    constexpr int64_t kBits = 32;
    const int64_t first_row = (sample * task.heads + head) * task.queries + first + lane;
    for (int64_t begin = run.begin; begin < run.end; begin += kBits) {
      int32_t words[kLanes] = {};
      for (int64_t i = 0; i < min(kLanes, queries - lane); ++i) {
        const uint64_t bit = (first_row + i) * task.keys + begin;
        uint64_t word = 0;
        __builtin_memcpy(&word, task.kept + bit / 8, sizeof(word));
        words[i] = static_cast<int32_t>(word >> bit % 8);
      }
      Ints bits = hn::LoadU(kInts, words);
      for (int64_t key = begin; key < min(run.end, begin + kBits); ++key) {
        visit(Whole{(key - run.begin) * kStripWidth + lane},
              hn::RebindMask(kFloats, hn::TestBit(bits, hn::Set(kInts, 1))));
        bits = hn::ShiftRight<1>(bits);
      }
    }
  }

  const Attention& task;
  mutable RowsAhead ahead;
  int64_t sample;
  int64_t head;
  int64_t key_head;
  int64_t first;
  int64_t queries;
  int64_t keys;  ///< As many as its last query sees.

 private:
  void copy_mask(Range run, float* scores) const {
    const HeadRows mask = of_queries(task.mask);
    const int64_t step = task.mask_key_stride;
    const int64_t count = run.end - run.begin;
    if (mask.stride == 0) {
      for (int64_t i = 0; i < count; ++i) {
        fill(scores + i * kStripWidth, kStripWidth, mask.data[(run.begin + i) * step]);
      }
      return;
    }
    if (queries < kStripWidth) fill(scores, count * kStripWidth, 0);
    copy_matrix({mask.data + run.begin * step, step, mask.stride}, count, queries, scores,
                kStripWidth);
  }
};

/// For a pass that does so many products for each pair of a query and a key, and in which a share
/// needs `room` floats.
inline int shares_for_attention(const Attention& task, int64_t products, int64_t room) {
  constexpr int64_t kModestRoom = 1 << 22;
  const int64_t strips = QueryStrip::count_in(task);
  const int64_t pairs = strips * kStripWidth * task.keys;
  const int64_t most = min(strips, max(2 * task.batch * task.heads, kModestRoom / room));
  return static_cast<int>(
      min(most, shares_for(cycles_of_products(pairs * (products * task.width + 16)))));
}

}  // namespace FIRESTEEL_SIMD
