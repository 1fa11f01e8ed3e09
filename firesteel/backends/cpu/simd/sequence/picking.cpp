// Kernels that go by indices, all of which the caller has checked.

#include "firesteel/backends/cpu/simd/sequence/sequence.h"

namespace FIRESTEEL_SIMD {
namespace {

int shares_for_picking(const Picking& task, int64_t elements) {
  return shares_for_pass(elements, task.is_by_element || task.inner == 1 ? 2 * kLanes : 4);
}

void add_within(const Picking& task, int64_t outer, Range entries) {
  const int64_t inner = task.inner;
  const int64_t first = (outer * task.entries + entries.begin) * inner;
  const int64_t size = (entries.end - entries.begin) * inner;
  if (task.start == nullptr) {
    fill(task.out + first, size, 0);
  } else if (task.start != task.out) {
    copy_floats(task.start + first, size, task.out + first);
  }
  float* const out = task.out + outer * task.entries * inner;
  const auto is_own = [&](int64_t entry) {
    return entry >= entries.begin && entry < entries.end && entry != task.padding;
  };
  for (int64_t i = 0; i < task.count; ++i) {
    const int64_t from = (outer * task.count + i) * inner;
    if (!task.is_by_element && inner > 1) {
      if (is_own(task.indices[i])) add_to(out + task.indices[i] * inner, task.in + from, inner);
      continue;
    }
    for (int64_t j = 0; j < inner; ++j) {
      const int64_t entry = task.indices[task.is_by_element ? from + j : i];
      if (is_own(entry)) out[entry * inner + j] += task.in[from + j];
    }
  }
}

// Shorter rows than this are taken several at a time, as one long row.
constexpr int64_t kFewClasses = 32;
constexpr int64_t kRowsTogether = 32;

void spread_over_few_classes(const PickedClasses& task, Range rows) {
  const int64_t columns = task.columns;
  const int64_t size = (rows.end - rows.begin) * columns;
  float* const out = task.out + rows.begin * columns;
  if (task.logarithms == nullptr) {
    fill(out, size, 0);
  } else {
    float factors[kRowsTogether * kFewClasses + kLanes];
    for (int64_t i = 0; i < rows.end - rows.begin; ++i) {
      const Vec factor = broadcast(-task.gradients[rows.begin + i]);
      for (int64_t j = 0; j < columns; j += kLanes) store(factors + i * columns + j, factor);
    }
    for_each_vector(size, [&, in = task.logarithms + rows.begin * columns](auto at) {
      at.store(out, exp(at.load(in)) * at.load(factors));
    });
  }
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    task.out[row * columns + task.targets[row]] += task.gradients[row];
  }
}

}  // namespace

void spread_over_classes(const PickedClasses& task) {
  const int64_t depth = task.depth;
  const auto put = [out = task.out, logarithms = task.logarithms](auto at, int64_t first,
                                                                  Ints column, Ints target,
                                                                  Vec gradient) FIRESTEEL_INLINE {
    Vec result = hn::IfThenElseZero(hn::RebindMask(kFloats, column == target), gradient);
    if (logarithms != nullptr) result -= exp(at.load(logarithms + first)) * gradient;
    at.store(out + first, result);
  };
  const int shares = shares_for_pass(task.rows * whole_vectors(task.columns * depth), 12);
  if (depth == 1 && task.columns < kFewClasses) {
    const int64_t blocks = ceil_div(task.rows, kRowsTogether);
    return for_each_index(blocks, shares, [&](int64_t i) {
      spread_over_few_classes(task, {i * kRowsTogether, min(task.rows, (i + 1) * kRowsTogether)});
    });
  }
  if (depth == 1) {
    return for_each_index(task.rows, shares, [&](int64_t row) {
      const Ints target = hn::Set(kInts, task.targets[row]);
      const Vec gradient = broadcast(task.gradients[row]);
      const int64_t first = row * task.columns;
      Ints column = hn::Iota(kInts, 0);
      for_each_vector(task.columns, [&](auto at) FIRESTEEL_INLINE {
        put(at, first, column, target, gradient);
        column += hn::Set(kInts, kLanes);
      });
    });
  }
  for_each_index(task.rows * task.columns, shares, [&](int64_t i) {
    const int64_t first = i / task.columns * depth;
    const Ints column = hn::Set(kInts, static_cast<int32_t>(i % task.columns));
    for_each_vector(depth, [&](auto at) FIRESTEEL_INLINE {
      put(at, i * depth, column, hn::LoadU(kInts, task.targets + first + at.index),
          at.load(task.gradients + first));
    });
  });
}

void pick(const Picking& task) {
  const int64_t inner = task.inner;
  const int64_t rows = task.outer * task.count;
  const int shares = shares_for_picking(task, rows * inner);
  for_each_share(shares, [&](int share) {
    const auto [begin, end] = part_of(rows, share, shares);
    const float* in = task.in + begin / task.count * task.entries * inner;
    for (int64_t row = begin, i = begin % task.count; row < end; ++row) {
      float* const out = task.out + row * inner;
      if (task.is_by_element) {
        for (int64_t j = 0; j < inner; ++j) out[j] = in[task.indices[row * inner + j] * inner + j];
      } else {
        copy_floats(in + task.indices[i] * inner, inner, out);
      }
      if (++i < task.count) continue;
      i = 0;
      in += task.entries * inner;
    }
  });
}

// An entry belongs to one thread, so its terms are added in the order of the indices.
void add_at(const Picking& task) {
  const int shares =
      shares_for_picking(task, task.outer * (task.entries + task.count) * task.inner);
  for_each_share(shares, [&](int share) {
    const bool by_outer = task.outer >= shares;
    const Range outer = by_outer ? part_of(task.outer, share, shares) : Range{0, task.outer};
    const Range entries = by_outer ? Range{0, task.entries} : part_of(task.entries, share, shares);
    for (int64_t i = outer.begin; i < outer.end; ++i) add_within(task, i, entries);
  });
}

}  // namespace FIRESTEEL_SIMD
