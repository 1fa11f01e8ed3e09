#pragma once

#include <cstdint>

/// Does `billions` of float32 operations on each of the threads, as independent fused
/// multiply-adds in the widest vectors that LibTorch uses. Returns a number that depends on all.
double multiply_and_add(int64_t billions, int threads);
