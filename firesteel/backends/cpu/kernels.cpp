#include "firesteel/backends/cpu/kernels.h"

#include <ATen/Version.h>

namespace firesteel::detail::cpu {

#ifdef __x86_64__

namespace avx2 {
extern const Kernels kKernels;
}
namespace avx512 {
extern const Kernels kKernels;
}

const Kernels* kernels() {
  static const Kernels* const chosen = []() -> const Kernels* {
    const std::string capability = at::get_cpu_capability();
    if (capability == "AVX512") return &avx512::kKernels;
    return capability == "AVX2" ? &avx2::kKernels : nullptr;
  }();
  return chosen;
}

#elif defined(__aarch64__)

namespace neon {
extern const Kernels kKernels;
}

const Kernels* kernels() { return &neon::kKernels; }

#else

const Kernels* kernels() { return nullptr; }

#endif

}  // namespace firesteel::detail::cpu
