#include "firesteel/backends/xla/lazy/hash.h"

#include <algorithm>
#include <cstring>
#include <iomanip>

#include "firesteel/core/error.h"

namespace firesteel::detail::xla {

void Fingerprint::add(std::string_view bytes) {
  add(bytes.size());
  while (!bytes.empty()) {
    uint64_t word = 0;
    const size_t count = std::min(bytes.size(), sizeof(word));
    std::memcpy(&word, bytes.data(), count);
    add(word);
    bytes.remove_prefix(count);
  }
}

std::string Fingerprint::hex() const {
  return concat(std::hex, std::setfill('0'), std::setw(16), high, std::setw(16), low);
}

}  // namespace firesteel::detail::xla
