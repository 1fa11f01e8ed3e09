#include "firesteel/backends/xla/ops/support/families.h"
#include "firesteel/backends/xla/ops/support/positions.h"

namespace firesteel::detail::xla {
namespace {

enum BagMode : uint8_t { kBagSum, kBagMean, kBagMax };

Lazy occurrences(const Lazy& index, const Lazy& counted, int64_t size) {
  return put_slices(zeros({size}, c10::kInt), 0, index, counted.to(c10::kInt), add_up);
}

// The sum of `rows` for each of `size` embeddings.
Lazy sum_rows(const Lazy& rows, const Lazy& indices, int64_t size, int64_t padding,
              bool by_frequency) {
  const Lazy index = flatten(indices).to(index_dtype(size));
  const Lazy counted = index != padding;
  Lazy sums = put_slices(zeros({size, rows.size(1)}, rows.dtype()), 0, index,
                         where(unsqueeze(counted, 1), rows, 0), add_up);
  if (!by_frequency) return sums;
  return sums / unsqueeze(maximum(occurrences(index, counted, size), 1).to(sums.dtype()), 1);
}

Lazies bag(Arg weight, Arg indices, Arg offsets, Unused /*by_frequency*/, int64_t mode,
           Unused /*sparse*/, Arg sample_weights, bool last_offset_is_end, int64_t padding) {
  require(weight.rank() == 2 && indices.rank() == 1 && offsets.rank() == 1 && offsets.is_integer(),
          "a table, and vectors of indices and offsets");
  require(
      !sample_weights.defined() || (mode == kBagSum && sample_weights.shape() == indices.shape()),
      "one weight for each index of a sum");
  require_one_dtype({weight, sample_weights});
  const int64_t bags = offsets.numel() - (last_offset_is_end ? 1 : 0);
  require(bags > 0, "a bag");
  check_later((select(offsets, 0, 0) != 0) | (offsets > indices.numel()),
              "offsets that start at 0 and stay in range");
  const Lazy index = checked_positions(indices, weight.size(0));
  const Lazy place = iota(index.shape(), 0);
  const Lazy owner = rank_in(offsets.to(c10::kInt), place, true) - 1;
  const Lazy counted = index != padding;
  const Lazy sizes = occurrences(owner, counted, bags);
  const Lazy rows = take(widen(weight), 0, index);
  const Lazy blank = zeros({bags, weight.size(1)}, rows.dtype());
  const Lazy is_empty = unsqueeze(sizes == 0, 1);
  Lazy result;
  Lazy winners = sizes;
  if (mode == kBagMax) {
    const Lazy candidates = where(unsqueeze(counted, 1), rows, -kInfinity);
    const Lazy best = put_slices(full_like(blank, -kInfinity), 0, owner, candidates,
                                 [](Arg a, Arg b) { return maximum(a, b); });
    const Lazy claims =
        where(candidates == take(best, 0, owner), unsqueeze(place, 1), index.numel());
    const Lazy first = put_slices(full(blank.shape(), index.numel(), c10::kInt), 0, owner, claims,
                                  [](Arg a, Arg b) { return minimum(a, b); });
    winners = take(pad_dim(index, 0, 0, 0, 1), 0, first);
    result = where(is_empty, 0, best);
  } else {
    const Lazy terms = sample_weights.defined() ? rows * unsqueeze(widen(sample_weights), 1) : rows;
    result = put_slices(blank, 0, owner, where(unsqueeze(counted, 1), terms, 0), add_up);
    if (mode == kBagMean) result = result / unsqueeze(maximum(sizes, 1).to(rows.dtype()), 1);
  }
  return {result.to(weight.dtype()), owner.to(indices.dtype()), sizes.to(indices.dtype()),
          winners.to(indices.dtype())};
}

Lazy bag_backward(Arg grad, Arg indices, Unused /*offsets*/, Arg owner, Arg sizes, Arg winners,
                  int64_t size, bool by_frequency, int64_t mode, bool sparse, Arg sample_weights,
                  int64_t padding) {
  require(!sparse, "a dense gradient");
  Lazy each = where(unsqueeze(sizes == 0, 1), 0, widen(grad));
  if (mode == kBagMax) {
    return put_along(zeros({size, grad.size(1)}, each.dtype()), 0, winners.to(c10::kInt), each,
                     add_up)
        .to(grad.dtype());
  }
  if (mode == kBagMean) each = each / unsqueeze(maximum(sizes, 1).to(each.dtype()), 1);
  Lazy rows = where(unsqueeze(owner < grad.size(0), 1), take(each, 0, owner.to(c10::kInt)), 0);
  if (sample_weights.defined()) rows = rows * unsqueeze(widen(sample_weights), 1);
  return sum_rows(rows, indices, size, padding, by_frequency).to(grad.dtype());
}

}  // namespace

void lower_embeddings(Lowerings& ops) {
  ops.add("embedding", [](Arg weight, Arg indices, Unused, Unused, Unused) {
    require(weight.rank() == 2, "a table of two dimensions");
    return take(weight, 0, checked_positions(indices, weight.size(0)));
  });
  ops.add("embedding_dense_backward",
          [](Arg grad, Arg indices, int64_t size, int64_t padding, bool by_frequency) {
            const Lazy rows = reshape(widen(grad), {indices.numel(), grad.size(-1)});
            return sum_rows(rows, indices, size, padding, by_frequency).to(grad.dtype());
          });
  ops.add("embedding_renorm_", [](Arg weight, Arg indices, Number limit, double p) {
    require(weight.rank() == 2, "a table of two dimensions");
    const Lazy index = flatten(checked_positions(indices, weight.size(0), Negative::from_end));
    const Lazy rows = take(widen(weight), 0, index);
    const Lazy length = vector_norm(rows, p, {1}, true);
    const Lazy shrunk = rows * where(length > limit, limit / (length + 1e-7), 1);
    return put_slices(weight, 0, index, shrunk.to(weight.dtype()), keep_new);
  });
  ops.add({"_embedding_bag", "_embedding_bag_forward_only"}, bag);
  ops.add("_embedding_bag_backward", bag_backward);
  ops.add("_embedding_bag_per_sample_weights_backward",
          [](Arg grad, Arg weight, Arg indices, Unused, Arg owner, Unused, int64_t padding) {
            const Lazy products = take(widen(grad), 0, owner.to(c10::kInt)) *
                                  take(widen(weight), 0, indices.to(c10::kInt));
            return where((indices == padding) | (owner >= grad.size(0)), 0,
                         reduce_sum(products, {1}))
                .to(grad.dtype());
          });
}

}  // namespace firesteel::detail::xla
