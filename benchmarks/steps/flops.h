#pragma once

#include <cstdint>
#include <functional>

/// The floating-point operations of the matrix products and convolutions that `step` calls on the
/// CPU. They count as they are defined, so causal attention is whole, and a convolution direct.
int64_t count_flops(const std::function<void()>& step);
