#include "firesteel/formats/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace firesteel::detail {

struct Checksum::State {
  XXH3_state_t hash;
};

Checksum::Checksum() : state_(std::make_unique<State>()) { XXH3_64bits_reset(&state_->hash); }

Checksum::~Checksum() = default;

void Checksum::add(std::string_view bytes) {
  XXH3_64bits_update(&state_->hash, bytes.data(), bytes.size());
}

std::string Checksum::digits() const {
  uint64_t value = XXH3_64bits_digest(&state_->hash);
  std::string text(kDigits, '0');
  for (size_t i = kDigits; i-- > 0; value /= 16) text[i] = "0123456789abcdef"[value % 16];
  return text;
}

}  // namespace firesteel::detail
