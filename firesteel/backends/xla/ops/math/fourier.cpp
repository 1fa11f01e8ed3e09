#include <cmath>

#include "firesteel/backends/xla/ops/support/families.h"

namespace firesteel::detail::xla {
namespace {

enum FftType : uint8_t { kForward, kInverse, kFromReal, kToReal };

// One transform of `length` along `dim`. XLA's inverses divide by the length.
Lazy transform(const Lazy& x, int64_t dim, FftType type, int64_t length) {
  const Lazy rows = move_dim(x, dim, -1);
  Shape shape(rows.shape());
  shape.back() = type == kFromReal ? length / 2 + 1 : length;
  const Lazy done =
      emit({"stablehlo.fft",
            "fft_type = #stablehlo<fft_type $(FFT|IFFT|RFFT|IRFFT)>, fft_length = $array"},
           rows, type == kToReal ? c10::kFloat : c10::kComplexFloat, shape, {type, length});
  return move_dim(done, -1, dim);
}

Lazy transform_each(Lazy x, IntArrayRef dims, FftType type) {
  for (const int64_t dim : dims) x = transform(x, dim, type, x.size(dim));
  return x;
}

// PyTorch divides by the count to the power `normalization` / 2.
Lazy normalized(const Lazy& x, int64_t normalization, int64_t count, bool is_inverse) {
  const double factor =
      std::pow(count, (is_inverse ? 1 : 0) - 0.5 * static_cast<double>(normalization));
  return x.is_floating() ? x * factor : complex(real(x) * factor, imag(x) * factor);
}

void require_transformable(const Lazy& x, IntArrayRef dims, ScalarType dtype) {
  require(x.dtype() == dtype && !dims.empty() && x.numel() > 0,
          "single precision, which is all that a TPU transforms");
}

}  // namespace

void lower_fourier(Lowerings& ops) {
  ops.add("_fft_c2c", [](Arg x, IntList dims, int64_t normalization, bool forward) {
    require_transformable(x, dims, c10::kComplexFloat);
    return normalized(transform_each(x, dims, forward ? kForward : kInverse), normalization,
                      count_over(x, dims), !forward);
  });
  ops.add("_fft_r2c", [](Arg x, IntList dims, int64_t normalization, bool one_sided) {
    require_transformable(x, dims, c10::kFloat);
    const Lazy last = transform(one_sided ? x : x.to(c10::kComplexFloat), dims.back(),
                                one_sided ? kFromReal : kForward, x.size(dims.back()));
    return normalized(transform_each(last, dims.slice(0, dims.size() - 1), kForward), normalization,
                      count_over(x, dims), false);
  });
  ops.add("_fft_c2r", [](Arg x, IntList dims, int64_t normalization, int64_t length) {
    require_transformable(x, dims, c10::kComplexFloat);
    const Lazy half = transform_each(narrow(x, dims.back(), 0, length / 2 + 1),
                                     dims.slice(0, dims.size() - 1), kInverse);
    const Lazy signal = transform(half, dims.back(), kToReal, length);
    return normalized(signal, normalization, count_over(signal, dims), true);
  });
}

}  // namespace firesteel::detail::xla
