#pragma once

#include <ATen/core/Generator.h>

#include "firesteel/backends/xla/ops/support/common.h"

/// Random numbers made on the device. Each call draws its key from a CPU generator, the default one
/// unless the caller gave another, and the key is an input of the program. So they follow
/// `manual_seed`, never recompile, and are saved by saving that generator.
namespace firesteel::detail::xla {

using Generator = const std::optional<at::Generator>&;

/// `dtype` is uint32 or uint64.
Lazy random_bits(IntArrayRef shape, ScalarType dtype, Generator generator);

/// In [0, 1), on a grid that `dtype` holds exactly, in the dtype that it is computed in.
Lazy uniform_noise(IntArrayRef shape, ScalarType dtype, Generator generator);

/// In (0, 1), and the standard normal distribution. Both are in the dtype that `dtype` is computed
/// in.
Lazy open_uniform_noise(IntArrayRef shape, ScalarType dtype, Generator generator);
Lazy normal_noise(IntArrayRef shape, ScalarType dtype, Generator generator);

}  // namespace firesteel::detail::xla
