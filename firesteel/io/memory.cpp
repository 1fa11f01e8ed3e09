#include "firesteel/io/memory.h"

#include <sys/sysinfo.h>

#include <algorithm>
#include <fstream>

namespace firesteel::detail {

void require_memory(uint64_t bytes) {
  struct sysinfo machine{};
  if (::sysinfo(&machine) != 0) return;
  uint64_t total = machine.totalram * machine.mem_unit;
  if (uint64_t limit = 0; std::ifstream("/sys/fs/cgroup/memory.max") >> limit) {
    total = std::min(total, limit);
  }
  total += machine.totalswap * machine.mem_unit;
  if (bytes > total) {
    throw NotEnoughMemory(concat("there is not enough memory for what it holds: it needs ", bytes,
                                 " bytes, and the machine has ", total));
  }
}

}  // namespace firesteel::detail
