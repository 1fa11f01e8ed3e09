#include "firesteel/data/dataset.h"

#include <ATen/ATen.h>

#include <algorithm>
#include <cmath>
#include <numeric>

namespace firesteel {

std::vector<int64_t> detail::checked_indices(const at::Tensor& indices, int64_t size) {
  if (!indices.defined() || indices.dim() != 1 ||
      !at::isIntegralType(indices.scalar_type(), /*includeBool=*/false)) {
    fail("Dataset::subset", "expected a vector of integers, got ",
         indices.defined() ? concat(indices.scalar_type(), ' ', indices.sizes()) : "no tensor");
  }
  const at::Tensor host = indices.cpu().to(at::kLong).contiguous();
  std::vector<int64_t> rows(host.data_ptr<int64_t>(), host.data_ptr<int64_t>() + host.numel());
  for (const int64_t row : rows) {
    if (row < 0 || row >= size) {
      fail("Dataset::subset", "expected indices below ", size, ", got ", row);
    }
  }
  return rows;
}

std::vector<at::Tensor> random_split(int64_t size, const std::vector<double>& fractions,
                                     uint64_t seed) {
  if (size < 0) detail::fail("random_split", "expected a size of at least 0, got ", size);
  const double total = std::accumulate(fractions.begin(), fractions.end(), 0.0);
  if (!(std::abs(total - 1) < 1e-6) || std::ranges::min(fractions) < 0) {
    detail::fail("random_split", "expected fractions of at least 0 that add up to 1, got ",
                 at::ArrayRef(fractions));
  }
  const std::vector<int64_t> order = Random(seed).permutation(size);
  std::vector<at::Tensor> parts;
  double sum = 0;
  int64_t begin = 0;
  for (const double fraction : fractions) {
    sum += fraction;
    const int64_t end = std::llround(sum / total * static_cast<double>(size));
    parts.push_back(at::tensor(at::IntArrayRef(order).slice(begin, end - begin)));
    begin = end;
  }
  return parts;
}

}  // namespace firesteel
